#include "prober/ring.h"

/* A copy of a ring, and a reader's place in one of its records. */
struct cursor {
	const uint64_t *cells;
	uint64_t ticket;
	size_t column;
	bool whole;
};

uint64_t ring_size(const struct terms *values)
{
	uint64_t columns = COLUMN_VALUES + (values->count ? 0 : HOOK_WORDS);
	for (size_t i = 0; i < values->count; i++)
		columns +=
			term_words(&values->items[i]) + term_is_in(&values->items[i], SPACE_SHARED);
	return RING_HEADER + columns * RING_COLUMN;
}

static struct error *exchange(struct live *live, const struct arena *arena, uint64_t address,
			      uint64_t size, bool write, void *bytes)
{
	return look_at_host(live, arena,
			    &(struct access){ SPACE_GLOBAL, address, (uint32_t)size, write },
			    bytes);
}

struct error *ring_clear(struct live *live, const struct arena *arena, struct span ring)
{
	autofree uint64_t *empty = xcalloc(ring.end - ring.start, 1);
	*empty = 1;
	return exchange(live, arena, ring.start, ring.end - ring.start, true, empty);
}

struct error *tap_open(const struct patch_list *patches, const struct patch *patch, struct tap *ret)
{
	const struct probe *probe = patch->probe;
	struct span ring = patch_binding(patch)->ring;
	const struct arena *arena = patch_list_arena(patches, ring.start);
	*ret = (struct tap){ patch->id, .ring = ring };
	if (*probe->print)
		TRY(terms_parse(probe->print, &ret->values));
	if (!arena || ring.end - ring.start != ring_size(&ret->values))
		return error_new(ERR_MISMATCH,
				 "the memory for the records of patch %u has gone; revert it",
				 patch->id);
	ret->arena = *arena;
	return NULL;
}

void tap_free(struct tap *tap)
{
	terms_free(&tap->values);
}

static uint32_t take(struct cursor *cursor)
{
	uint64_t cell = cursor->cells[cursor->column++ * RING_SLOTS + cursor->ticket % RING_SLOTS];
	cursor->whole &= (uint32_t)cell == (uint32_t)cursor->ticket;
	return (uint32_t)(cell >> 32);
}

static uint64_t take_value(struct cursor *cursor, uint32_t words)
{
	uint64_t low = take(cursor);
	return words == 2 ? low | (uint64_t)take(cursor) << 32 : low;
}

static void take_from_hook(struct cursor *cursor, struct record *record)
{
	uint32_t given = take(cursor);
	for (; record->count < MIN(given, HOOK_VALUES); record->count++) {
		uint32_t kind = take(cursor);
		record->values[record->count] =
			(struct datum){ NULL, datatype_of(kind & 3, kind & 4 ? 8 : 4),
					take_value(cursor, 2) };
	}
	record->omitted = given - record->count;
}

static bool decode(const struct tap *tap, const uint64_t *cells, uint64_t ticket,
		   struct record *record)
{
	const uint32_t thread_mask = (1 << THREAD_BITS) - 1;
	struct cursor cursor = { cells, ticket, COLUMN_BLOCK_X, true };
	uint32_t x = take(&cursor), yz = take(&cursor), thread = take(&cursor);
	*record = (struct record){ { x, yz % (1 << BLOCK_BITS), yz >> BLOCK_BITS },
				   { thread & thread_mask, thread >> THREAD_BITS & thread_mask,
				     thread >> 2 * THREAD_BITS } };
	if (!tap->values.count)
		take_from_hook(&cursor, record);
	for (const struct term *term = tap->values.items;
	     term < tap->values.items + tap->values.count; term++) {
		struct datum *datum = &record->values[record->count++];
		*datum = (struct datum){ term->name, term->type,
					 take_value(&cursor, term_words(term)) };
		datum->absent = term_is_in(term, SPACE_SHARED) && !take(&cursor);
	}
	return cursor.whole;
}

struct error *tap_read(struct live *live, struct tap *tap, uint64_t limit, struct harvest *ret)
{
	uint64_t size = tap->ring.end - tap->ring.start, first_part = RING_HEADER + RING_COLUMN,
		 last = 0;
	autofree uint64_t *copy = xrealloc(NULL, size);
	uint64_t *cells = copy + RING_HEADER / sizeof *copy;
	*ret = (struct harvest){ 0 };
	TRY(exchange(live, &tap->arena, tap->ring.start, first_part, false, copy));
	for (size_t i = 0; i < RING_SLOTS; i++)
		last = MAX(last, cells[i]);
	uint64_t next = *copy, beyond = next + RING_SLOTS;
	if (next > last)
		return NULL;
	TRY(exchange(live, &tap->arena, tap->ring.start + first_part, size - first_part, false,
		     cells + RING_SLOTS));
	for (; next <= last && next < beyond && ret->count < limit; next++) {
		if (decode(tap, cells, next, APPEND(ret->records, ret->count)))
			continue;
		ret->count--;
		if ((ret->pending = next > tap->overdue))
			break;
		ret->dropped++;
	}
	if (next == beyond && next <= last) {
		ret->dropped += last + 1 - next;
		next = last + 1;
	}
	tap->overdue = last;
	return exchange(live, &tap->arena, tap->ring.start, sizeof next, true, &next);
}
