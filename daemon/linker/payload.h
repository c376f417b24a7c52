/* The code and data of one transaction, laid out before their address is known. */
#pragma once

#include "base/text.h"
#include "base/words.h"
#include "cubin/object.h"

enum place_kind { PLACE_UNKNOWN, PLACE_ADDRESS, PLACE_PAYLOAD, PLACE_SERVICE };

struct place {
	enum place_kind kind;
	uint64_t value; /* an address, an offset in the payload, or an index of its services */
};

/* A variable that the module does not have. */
struct new_variable {
	char *name;
	uint64_t size, module;
	struct place place;
};

enum fixup_kind {
	FIXUP_WHOLE,
	FIXUP_LOW, /* the low half of the address, as an immediate */
	FIXUP_HIGH,
	FIXUP_TARGET,
	FIXUP_RETURN, /* the base of a relative return */
	FIXUP_HANDLE, /* two immediates that name a constant bank; the addend is its size */
};

/* Where an address goes once it is known. */
struct fixup {
	enum fixup_kind kind;
	uint64_t at;
	struct place place;
	int64_t addend;
};

struct payload {
	uint32_t arch;
	struct bytes content;
	struct fixup *fixups;
	struct new_variable *new_variables;
	size_t fixup_count, new_variable_count;
	struct words services;
	uint32_t device;
};

/* The offset of what is added next. */
uint64_t payload_next(const struct payload *payload);

/* Appends bytes and returns their offset, which is never 0. With NULL data the bytes are zero. */
uint64_t payload_add(struct payload *payload, const void *data, uint64_t size);
void payload_fix(struct payload *payload, struct fixup fixup);

/* Returns false for an unknown type of relocation. */
bool fixup_kind_of(uint32_t type, enum fixup_kind *ret);

/*
 * Fills in a fixup from a relocation. fixup->at must be set, and `capacity` is the number of bytes
 * from there on.
 */
struct error *fixup_read(const struct payload *payload, const struct relocation *relocation,
			 uint64_t capacity, struct fixup *fixup);

/* Removes all that was added after `earlier`, a shallow copy of the struct, was made. */
void payload_rewind(struct payload *payload, const struct payload *earlier);

/* Applies the fixups. `services` has an address for each of the payload's services. */
void payload_finish(struct payload *payload, uint64_t base, const uint64_t *services);
void payload_free(struct payload *payload);
