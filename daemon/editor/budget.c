#include "editor/budget.h"

#include "editor/flow.h"
#include "editor/usage.h"

enum { USETMAXREG_OPCODE = 0x9c8, MOST_REGISTERS = 256 };
#define UNREACHED UINT32_MAX

/* A worklist. A line's count only falls, and takes few values, so each line is queued few times. */
struct solver {
	const struct listing *listing;
	uint32_t *granted;
	size_t *pending, count;
	bool *hidden_entries;	 /* the lines to which an indirect branch may lead */
	uint32_t after_indirect; /* the fewest registers at any indirect branch */
	uint32_t after_call;	 /* the fewest registers that a called function may leave */
};

bool budget_varies(const struct bytes *code)
{
	for (size_t at = 0; at + sizeof(word_t) <= code->size; at += sizeof(word_t))
		if (word_get(word_load(code->data + at), 0, OPCODE_BITS) == USETMAXREG_OPCODE)
			return true;
	return false;
}

static uint32_t usable(int64_t allocation)
{
	return (uint32_t)(MIN(MAX(allocation, RESERVED_REGISTERS), MOST_REGISTERS) -
			  RESERVED_REGISTERS);
}

static bool resizes(const struct line *line)
{
	return shape_is(line->instruction.shape, "USETMAXREG") && line->instruction.value_count;
}

/* The usable registers that a USETMAXREG asks for, or UNREACHED for any other line. */
static uint32_t requested(const struct line *line)
{
	const struct instruction *instruction = &line->instruction;
	return resizes(line) ? usable(instruction->values[instruction->value_count - 1].integer)
			     : UNREACHED;
}

/*
 * A USETMAXREG that asks for more registers can fail, so it lies in a retry loop. Returns the
 * USETMAXREG that this branch repeats, or NULL.
 */
static const struct line *repeated_request(const struct listing *listing, size_t branch)
{
	const struct line *start = flow_destination(listing, &listing->lines[branch]);
	for (size_t i = branch; start && i && !listing_starts_block(listing, i); i--) {
		const struct line *line = &listing->lines[i - 1];
		if (resizes(line))
			return start <= line && !line->instruction.guard.kind &&
					       shape_has_modifier(line->instruction.shape,
								  "TRY_ALLOC")
				       ? line
				       : NULL;
	}
	return NULL;
}

static void lower(struct solver *solver, size_t line, uint32_t count)
{
	if (line >= solver->listing->count || count >= solver->granted[line])
		return;
	solver->granted[line] = count;
	*APPEND(solver->pending, solver->count) = line;
}

static void pass_on(struct solver *solver, size_t at)
{
	const struct listing *listing = solver->listing;
	const struct line *line = &listing->lines[at],
			  *destination = flow_destination(listing, line),
			  *request = repeated_request(listing, at);
	uint32_t count = MIN(solver->granted[at], requested(line));
	if (destination)
		lower(solver, (size_t)(destination - listing->lines), count);
	if (flow_is_indirect(line) && count < solver->after_indirect) {
		solver->after_indirect = count;
		for (size_t i = 0; i < listing->count; i++)
			if (solver->hidden_entries[i])
				lower(solver, i, count);
	}
	if (shape_is(line->instruction.shape, "CALL"))
		count = MIN(count, solver->after_call);
	if (flow_falls_through(line))
		lower(solver, at + 1, request ? requested(request) : count);
}

static uint32_t fewest_in_callees(const struct listing *listing, const bool *hidden_entries)
{
	autofree bool *called = xcalloc(listing->count + 1, sizeof *called);
	bool through_pointer = false;
	uint32_t fewest = UNREACHED;
	for (const struct line *line = listing->lines; line < listing->lines + listing->count;
	     line++) {
		const struct line *callee = flow_destination(listing, line);
		if (!shape_is(line->instruction.shape, "CALL"))
			continue;
		through_pointer |= flow_is_indirect(line);
		if (callee)
			called[callee - listing->lines] = true;
	}
	for (size_t i = 0; through_pointer && i < listing->count; i++)
		called[i] |= hidden_entries[i];
	flow_spread(listing, called);
	for (size_t i = 0; i < listing->count; i++)
		if (called[i])
			fewest = MIN(fewest, requested(&listing->lines[i]));
	return fewest;
}

static uint32_t *find_granted(const struct listing *listing, uint32_t launched)
{
	autofree bool *hidden_entries = xcalloc(listing->count, sizeof *hidden_entries);
	struct solver solver = { listing, xcalloc(listing->count, sizeof *solver.granted),
				 .hidden_entries = hidden_entries, UNREACHED };
	uint32_t fewest = launched;
	for (size_t i = 0; i < listing->count; i++) {
		const struct line *line = &listing->lines[i];
		solver.granted[i] = UNREACHED;
		hidden_entries[i] = i && (line->label || !flow_falls_through(line - 1));
		fewest = MIN(fewest, requested(line));
	}
	solver.after_call = fewest_in_callees(listing, hidden_entries);
	lower(&solver, 0, launched);
	while (solver.count)
		pass_on(&solver, solver.pending[--solver.count]);
	free(solver.pending);
	for (size_t i = 0; i < listing->count; i++)
		if (solver.granted[i] == UNREACHED)
			solver.granted[i] = fewest;
	return solver.granted;
}

static uint32_t *find_used(const struct listing *listing)
{
	uint32_t *used = xcalloc(listing->count, sizeof *used);
	for (size_t start = 0, end = 0; start < listing->count;) {
		uint32_t most = 0;
		do {
			uint32_t own = usage_register_count(&listing->lines[end++].instruction);
			most = MAX(most, own);
		} while (end < listing->count && !listing_starts_block(listing, end) &&
			 !resizes(&listing->lines[end - 1]));
		while (start < end)
			used[start++] = most;
	}
	return used;
}

/* A copy of the lines, with each probe's instruction in the place of its jump. */
static struct line *without_probes(const struct listing *listing, const struct listing *unprobed)
{
	struct line *lines = xmemdup(listing->lines, listing->count * sizeof *lines);
	for (size_t i = 0; i < listing->count; i++) {
		if (shape_is(lines[i].instruction.shape, "JMP"))
			lines[i] = unprobed->lines[i];
		lines[i].label = MAX(listing->lines[i].label, unprobed->lines[i].label);
	}
	return lines;
}

struct budget budget_make(const struct listing *listing, const struct listing *unprobed,
			  uint32_t launched)
{
	struct listing whole = *listing;
	autofree struct line *copy =
		unprobed->count == listing->count ? without_probes(listing, unprobed) : NULL;
	if (copy)
		whole.lines = copy;
	return (struct budget){ find_granted(&whole, usable(launched)), find_used(&whole) };
}

void budget_free(struct budget *budget)
{
	free(budget->granted);
	free(budget->used);
}
