#include "editor/seating.h"

#include "wire/code.h"

size_t seating_first(const struct seating *seating, size_t slot)
{
	size_t low = 0, high = seating->count;
	while (low < high) {
		size_t middle = low + (high - low) / 2;
		if (seating->seats[middle].slot < slot)
			low = middle + 1;
		else
			high = middle;
	}
	return low;
}

size_t seating_own(const struct seating *seating, size_t slot)
{
	for (size_t i = seating_first(seating, slot);
	     i < seating->count && seating->seats[i].slot == slot; i++)
		if (seating->seats[i].own)
			return i;
	return NOWHERE;
}

bool seating_is_plain(const struct seating *seating)
{
	for (size_t i = 0; i < seating->count; i++)
		if (seating->seats[i].slot != i)
			return false;
	return seating->count == seating->slot_count;
}

static int64_t growth(const struct seating *seating)
{
	return ((int64_t)seating->count - (int64_t)seating->slot_count) * INSTRUCTION_SIZE;
}

int64_t seating_position(const struct seating *seating, int64_t offset)
{
	if (offset < 0)
		return offset;
	size_t slot = (size_t)offset / INSTRUCTION_SIZE;
	if (slot >= seating->slot_count)
		return (int64_t)((uint64_t)offset + (uint64_t)growth(seating));
	return (int64_t)seating_first(seating, slot) * INSTRUCTION_SIZE + offset % INSTRUCTION_SIZE;
}

bool seating_offset(const struct seating *seating, int64_t position, int64_t *ret)
{
	*ret = position;
	if (position < INSTRUCTION_SIZE)
		return true;
	size_t line = (size_t)position / INSTRUCTION_SIZE;
	if (line >= seating->count) {
		*ret = (int64_t)((uint64_t)position - (uint64_t)growth(seating));
		return true;
	}
	*ret = (int64_t)seating->seats[line].slot * INSTRUCTION_SIZE + position % INSTRUCTION_SIZE;
	return seating->seats[line - 1].slot != seating->seats[line].slot;
}

/* The first and last lines that branch to a line. */
struct callers {
	size_t first, last;
	bool any;
};

/* Branches from elsewhere can only lead to the start of a slot. Gives NOWHERE if there is none. */
static size_t find_entry(const struct callers *callers, size_t start, size_t end)
{
	for (size_t i = start; i <= end; i++)
		if (callers[i].any && (callers[i].first < start || callers[i].last > end))
			return i;
	return NOWHERE;
}

/* Lines that were inserted earlier give up their seats where those would bury a label. */
static void clear_entries(struct guest *guests, size_t count, const struct callers *callers)
{
	for (size_t start = 1, end; start < count; start = end + 1) {
		bool seated = true;
		for (end = start; end < count && !guests[end].seat.own; end++)
			seated &= guests[end].seat.slot != NOWHERE;
		size_t entry = end < count ? find_entry(callers, start, end) : NOWHERE;
		if (entry == NOWHERE ||
		    (seated && guests[entry - 1].seat.slot != guests[entry].seat.slot))
			continue;
		for (size_t i = start; i < end; i++)
			guests[i].seat.slot = NOWHERE;
	}
}

/* Of the lines from `start` up to `end`, those before the result join the slot before them. */
static size_t split(const struct guest *guests, size_t count, const struct callers *callers,
		    size_t start, size_t end)
{
	if (!start || end == count)
		return start ? end : start;
	size_t entry = find_entry(callers, start, end);
	if (entry != NOWHERE)
		return entry;
	const struct guest *before = &guests[start - 1], *after = &guests[end];
	if (before->stays || before->calls)
		return start;
	/* A change to one slot need not wait for any warp. */
	return after->stays || before->changed ? end : start;
}

static void seat_run(struct guest *guests, size_t count, size_t slot_count,
		     const struct callers *callers, size_t start, size_t end)
{
	size_t vacant = start ? guests[start - 1].seat.slot + 1 : 0;
	size_t next = end < count ? guests[end].seat.slot : slot_count;
	for (; start < end && vacant < next; start++)
		guests[start].seat = (struct seat){ vacant++, true };
	size_t middle = start < end ? split(guests, count, callers, start, end) : end;
	for (size_t i = start; i < end; i++)
		guests[i].seat = (struct seat){ i < middle ? vacant - 1 : next, false };
}

struct seating seating_make(struct guest *guests, size_t count, size_t slot_count)
{
	autofree struct callers *callers = xcalloc(count, sizeof *callers);
	for (size_t i = 0; i < count; i++) {
		size_t to = guests[i].target;
		if (to < count)
			callers[to] = (struct callers){ callers[to].any ? callers[to].first : i, i,
							true };
	}
	clear_entries(guests, count, callers);
	for (size_t start = 0, end; start < count; start = end + 1) {
		for (end = start; end < count && guests[end].seat.slot == NOWHERE;)
			end++;
		seat_run(guests, count, slot_count, callers, start, end);
	}
	struct seating seating = { xcalloc(count, sizeof *seating.seats), count, slot_count };
	for (size_t i = 0; i < count; i++)
		seating.seats[i] = guests[i].seat;
	for (size_t i = 0; i < count; i++)
		if ((!i || seating.seats[i - 1].slot != seating.seats[i].slot) &&
		    seating_own(&seating, seating.seats[i].slot) == NOWHERE)
			seating.seats[i].own = true;
	return seating;
}
