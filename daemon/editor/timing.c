#include "editor/timing.h"

#include "editor/usage.h"
#include "sass/control.h"

enum { SPARE_BARRIER = BARRIER_COUNT - 1 };

bool timing_varies(const struct listing *kernel, const char *shape)
{
	/*
	 * GPUs differ in which operations have a variable latency, so the write barriers that the
	 * compiler set in this kernel count too.
	 */
	return *shape && (has_variable_latency(shape) || listing_awaits(kernel, shape));
}

word_t timing_safe_control(const struct listing *kernel, const struct instruction *instruction)
{
	const char *shape = instruction->shape;
	if (reads_in_turn(shape))
		return word_set(control_safe(), READ_BARRIER_AT, 3, SPARE_BARRIER);
	if (timing_varies(kernel, shape))
		return word_set(control_safe(), WRITE_BARRIER_AT, 3, SPARE_BARRIER);
	return control_safe();
}

word_t timing_waits_for(word_t word)
{
	word_t waits = ONE_BIT(word_get(word, WRITE_BARRIER_AT, 3)) |
		       ONE_BIT(word_get(word, READ_BARRIER_AT, 3));
	return (waits & WORD_MASK(0, BARRIER_COUNT)) << WAIT_AT;
}

bool names_predicate(const struct instruction *instruction)
{
	for (const struct value *value = instruction->values;
	     value < instruction->values + instruction->value_count; value++)
		if (strchr("pq", value->kind) && value->integer != ALL_ONES)
			return true;
	return strstr(instruction->shape, "PR");
}

static bool touches(const struct usage *usage, struct register_run run)
{
	return usage_reads(usage, run) >= 0 || runs_overlap(usage->written, run);
}

bool timing_depends(const struct instruction *earlier, const struct instruction *later)
{
	struct usage first = usage_of(earlier), second = usage_of(later);
	bool unknown = !*earlier->shape || !*later->shape || strstr(earlier->shape, "MMA") ||
		       strstr(later->shape, "MMA");
	return unknown || touches(&second, first.written) || touches(&first, second.written) ||
	       (names_predicate(earlier) && (later->guard.kind || names_predicate(later)));
}
