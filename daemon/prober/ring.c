#include "prober/ring.h"

/* A copy of a ring, and a reader's place in one of its records. */
struct cursor {
	const uint64_t *cells;
	uint64_t ticket;
	size_t column;
	bool whole;
};

int ring_time_column(const struct terms *values)
{
	uint64_t columns = COLUMN_VALUES + (values->count ? 0 : HOOK_WORDS);
	for (size_t i = 0; i < values->count; i++)
		columns +=
			term_words(&values->items[i]) + term_is_in(&values->items[i], SPACE_SHARED);
	return (int)columns;
}

uint64_t ring_size(const struct terms *values)
{
	return RING_HEADER + (uint64_t)(ring_time_column(values) + TIME_COLUMNS) * RING_COLUMN;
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
	autofree char *name = demangle(patch_binding(patch)->ranges->site.name);
	ret->kernel = bare_name(name);
	if (*probe->print)
		TRY(terms_parse(probe->print, &ret->values));
	uint64_t lacking = ring_size(&ret->values) - (ring.end - ring.start);
	ret->has_time = !lacking;
	if (!arena || (lacking && lacking != (uint64_t)TIME_COLUMNS * RING_COLUMN))
		return error_new(ERR_MISMATCH,
				 "the memory for the records of patch %u has gone; revert it",
				 patch->id);
	ret->arena = *arena;
	return NULL;
}

void tap_free(struct tap *tap)
{
	free(tap->kernel);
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
	struct cursor cursor = { cells, ticket, COLUMN_BLOCK_X, true };
	uint32_t x = take(&cursor), yz = take(&cursor), thread = take(&cursor);
	*record = (struct record){ block_unpack(x, yz), thread_unpack(thread) };
	if (!tap->values.count)
		take_from_hook(&cursor, record);
	for (const struct term *term = tap->values.items;
	     term < tap->values.items + tap->values.count; term++) {
		struct datum *datum = &record->values[record->count++];
		*datum = (struct datum){ term->name, term->type,
					 take_value(&cursor, term_words(term)) };
		datum->absent = term_is_in(term, SPACE_SHARED) && !take(&cursor);
	}
	cursor.column = (size_t)ring_time_column(&tap->values);
	for (int i = 0; tap->has_time && i < TIME_COLUMNS; i++)
		record->time_ns = record->time_ns << 32 | take(&cursor);
	return cursor.whole;
}

struct error *tap_peek(struct live *live, const struct tap *tap, uint64_t limit,
		       struct harvest *ret)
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
	ret->next = next;
	ret->last = last;
	return NULL;
}

struct error *tap_read(struct live *live, struct tap *tap, uint64_t limit, struct harvest *ret)
{
	TRY(tap_peek(live, tap, limit, ret));
	if (!ret->last)
		return NULL;
	tap->overdue = ret->last;
	return exchange(live, &tap->arena, tap->ring.start, sizeof ret->next, true, &ret->next);
}
