#include "editor/slot_map.h"

#include "wire/code.h"

size_t slot_map_first(const struct slot_map *slot_map, size_t slot)
{
	size_t low = 0, high = slot_map->count;
	while (low < high) {
		size_t middle = low + (high - low) / 2;
		if (slot_map->line_slots[middle].slot < slot)
			low = middle + 1;
		else
			high = middle;
	}
	return low;
}

size_t slot_map_own(const struct slot_map *slot_map, size_t slot)
{
	for (size_t i = slot_map_first(slot_map, slot);
	     i < slot_map->count && slot_map->line_slots[i].slot == slot; i++)
		if (slot_map->line_slots[i].own)
			return i;
	return NOWHERE;
}

bool slot_map_is_plain(const struct slot_map *slot_map)
{
	for (size_t i = 0; i < slot_map->count; i++)
		if (slot_map->line_slots[i].slot != i)
			return false;
	return slot_map->count == slot_map->slot_count;
}

static int64_t growth(const struct slot_map *slot_map)
{
	return ((int64_t)slot_map->count - (int64_t)slot_map->slot_count) * INSTRUCTION_SIZE;
}

int64_t slot_map_position(const struct slot_map *slot_map, int64_t offset)
{
	if (offset < 0)
		return offset;
	size_t slot = (size_t)offset / INSTRUCTION_SIZE;
	if (slot >= slot_map->slot_count)
		return (int64_t)((uint64_t)offset + (uint64_t)growth(slot_map));
	return (int64_t)slot_map_first(slot_map, slot) * INSTRUCTION_SIZE +
	       offset % INSTRUCTION_SIZE;
}

bool slot_map_offset(const struct slot_map *slot_map, int64_t position, int64_t *ret)
{
	*ret = position;
	if (position < INSTRUCTION_SIZE)
		return true;
	size_t line = (size_t)position / INSTRUCTION_SIZE;
	if (line >= slot_map->count) {
		*ret = (int64_t)((uint64_t)position - (uint64_t)growth(slot_map));
		return true;
	}
	*ret = (int64_t)slot_map->line_slots[line].slot * INSTRUCTION_SIZE +
	       position % INSTRUCTION_SIZE;
	return slot_map->line_slots[line - 1].slot != slot_map->line_slots[line].slot;
}

/* The first and last lines that branch to a line. */
struct callers {
	size_t first, last;
	bool any;
};

/*
 * Returns the first line from `start` to `end` that a branch from outside that range leads to, or
 * NOWHERE. Such a branch can only lead to the start of a slot.
 */
static size_t find_entry(const struct callers *callers, size_t start, size_t end)
{
	for (size_t i = start; i <= end; i++)
		if (callers[i].any && (callers[i].first < start || callers[i].last > end))
			return i;
	return NOWHERE;
}

/*
 * Lines that were inserted earlier give up their slots if a branch target would otherwise lie in
 * the middle of a slot.
 */
static void clear_entries(struct pending_line *pending_lines, size_t count,
			  const struct callers *callers)
{
	for (size_t start = 1, end; start < count; start = end + 1) {
		bool has_slot = true;
		for (end = start; end < count && !pending_lines[end].line_slot.own; end++)
			has_slot &= pending_lines[end].line_slot.slot != NOWHERE;
		size_t entry = end < count ? find_entry(callers, start, end) : NOWHERE;
		if (entry == NOWHERE || (has_slot && pending_lines[entry - 1].line_slot.slot !=
							     pending_lines[entry].line_slot.slot))
			continue;
		for (size_t i = start; i < end; i++)
			pending_lines[i].line_slot.slot = NOWHERE;
	}
}

/*
 * Splits the lines from `start` up to `end` between two slots. The lines before the returned index
 * join the previous slot, and the rest join the next.
 */
static size_t split(const struct pending_line *pending_lines, size_t count,
		    const struct callers *callers, size_t start, size_t end)
{
	if (!start || end == count)
		return start ? end : start;
	size_t entry = find_entry(callers, start, end);
	if (entry != NOWHERE)
		return entry;
	const struct pending_line *before = &pending_lines[start - 1], *after = &pending_lines[end];
	if (before->stays || before->calls)
		return start;
	/* A change to one slot need not wait for any warp. */
	return after->stays || before->changed ? end : start;
}

static void place_run(struct pending_line *pending_lines, size_t count, size_t slot_count,
		      const struct callers *callers, size_t start, size_t end)
{
	size_t vacant = start ? pending_lines[start - 1].line_slot.slot + 1 : 0;
	size_t next = end < count ? pending_lines[end].line_slot.slot : slot_count;
	for (; start < end && vacant < next; start++)
		pending_lines[start].line_slot = (struct line_slot){ vacant++, true };
	size_t middle = start < end ? split(pending_lines, count, callers, start, end) : end;
	for (size_t i = start; i < end; i++)
		pending_lines[i].line_slot =
			(struct line_slot){ i < middle ? vacant - 1 : next, false };
}

struct slot_map slot_map_make(struct pending_line *pending_lines, size_t count, size_t slot_count)
{
	autofree struct callers *callers = xcalloc(count, sizeof *callers);
	for (size_t i = 0; i < count; i++) {
		size_t to = pending_lines[i].target;
		if (to < count)
			callers[to] = (struct callers){ callers[to].any ? callers[to].first : i, i,
							true };
	}
	clear_entries(pending_lines, count, callers);
	for (size_t start = 0, end; start < count; start = end + 1) {
		for (end = start; end < count && pending_lines[end].line_slot.slot == NOWHERE;)
			end++;
		place_run(pending_lines, count, slot_count, callers, start, end);
	}
	struct slot_map slot_map = { xcalloc(count, sizeof *slot_map.line_slots), count,
				     slot_count };
	for (size_t i = 0; i < count; i++)
		slot_map.line_slots[i] = pending_lines[i].line_slot;
	for (size_t i = 0; i < count; i++)
		if ((!i || slot_map.line_slots[i - 1].slot != slot_map.line_slots[i].slot) &&
		    slot_map_own(&slot_map, slot_map.line_slots[i].slot) == NOWHERE)
			slot_map.line_slots[i].own = true;
	return slot_map;
}
