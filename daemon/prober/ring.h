/*
 * A probe's ring of records, in host memory. Each record takes a sequence number, its ticket, from
 * 1 on, and uses the slot of that number modulo RING_SLOTS. The header holds the first unread
 * ticket. A record that would overwrite an unread record is dropped, and shows only in the first
 * column, which keeps each slot's highest ticket. In the other columns a cell is one 64-bit store:
 * the ticket's low half, and a word of the record. So a record is complete when all its cells have
 * its ticket, and needs no fence.
 */
#pragma once

#include "backend/look.h"
#include "engine/patch.h"
#include "prober/expression.h"

enum { RING_SLOTS = 4096, RING_HEADER = 128, RING_COLUMN = RING_SLOTS * sizeof(uint64_t) };

/* The block's y and z have 16 bits each, and the thread's x, y and z start every 11 bits. */
enum column { COLUMN_TICKET, COLUMN_BLOCK_X, COLUMN_BLOCK_YZ, COLUMN_THREAD, COLUMN_VALUES };
enum { BLOCK_BITS = 16, THREAD_BITS = 11 };

static inline struct triple block_unpack(uint32_t x, uint32_t yz)
{
	return (struct triple){ x, yz % (1 << BLOCK_BITS), yz >> BLOCK_BITS };
}

static inline struct triple thread_unpack(uint32_t word)
{
	return (struct triple){ word % (1 << THREAD_BITS),
				(word >> THREAD_BITS) % (1 << THREAD_BITS),
				word >> 2 * THREAD_BITS };
}

/*
 * Printed values follow word by word. A value from shared memory is followed by a flag that says
 * whether the block has that address. A hook's record is a count and then three words for each
 * value: its datatype_kind, plus 4 if it has 64 bits, and its two halves.
 */
enum { HOOK_VALUES = 12, HOOK_WORDS = 1 + 3 * HOOK_VALUES };

/* The GPU's clock comes last, with its high half first. */
enum { TIME_COLUMNS = 2 };

/* `values` is empty for a hook. */
int ring_time_column(const struct terms *values);
uint64_t ring_size(const struct terms *values);
struct error *ring_clear(struct live *live, const struct arena *arena, struct span ring);

struct record {
	struct triple block, thread;
	uint64_t time_ns;      /* by the GPU's clock; 0 if the ring has no time columns */
	size_t count, omitted; /* a hook may give more than fit */
	struct datum {
		const char *name; /* NULL from a hook */
		const struct datatype *type;
		uint64_t bits;
		bool absent;
	} values[MOST_TERMS];
};

/* A reader of one ring. It can outlive the patch. */
struct tap {
	uint32_t patch;
	char *kernel;  /* without its parameters */
	bool has_time; /* a journal of version 1 can have a probe whose ring lacks those columns */
	struct arena arena;
	struct span ring;
	struct terms values;
	uint64_t overdue; /* the highest ticket that had been taken at the last read */
};

/* Call tap_free() even after an error. */
struct error *tap_open(const struct patch_list *patches, const struct patch *patch,
		       struct tap *ret);
void tap_free(struct tap *tap);

struct harvest {
	struct record *records; /* the caller frees them */
	size_t count;
	uint64_t dropped;
	bool pending;	     /* a record is still being written */
	uint64_t next, last; /* the first unread ticket, and the highest that has been taken */
};

/* Gives up to `limit` records, and leaves them in the ring. Needs no command. */
struct error *tap_peek(struct live *live, const struct tap *tap, uint64_t limit,
		       struct harvest *ret);

/* Like tap_peek(), but removes the records from the ring. */
struct error *tap_read(struct live *live, struct tap *tap, uint64_t limit, struct harvest *ret);
