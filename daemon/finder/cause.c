#include "finder/cause.h"

const uint32_t *witness_words(struct witness witness, size_t index)
{
	const uint32_t *words = witness.event->values;
	for (size_t i = 0; i < index; i++)
		words += 1 + (witness.nan_probe->values[i].type == REAL_F64);
	return words;
}

static bool witness_is_bad(struct witness witness, size_t index, bool with_inf)
{
	const struct real_operand *value = &witness.nan_probe->values[index];
	return real_test_passes(real_test_for(value, with_inf),
				witness_words(witness, index)[value->type == REAL_F64]);
}

/* The lines that are still to be looked at, nearest first. */
struct search {
	const struct dataflow *flow;
	bool *seen;
	struct step {
		size_t line;
		struct witness witness;
	} * steps;
	size_t count;
	bool follows_memory[2]; /* shared, and local */
};

static void search_free(struct search *search)
{
	free(search->seen);
	free(search->steps);
}

static struct search search_make(const struct dataflow *flow)
{
	return (struct search){ flow, xcalloc(flow->listing->count, sizeof(bool)) };
}

static void add_writers(struct search *search, size_t line, int number, struct witness witness)
{
	CLEANUP(lines_free) struct lines writers = { 0 };
	dataflow_writers(search->flow, line, number, &writers);
	for (size_t i = 0; i < writers.count; i++) {
		if (!search->seen[writers.items[i]])
			*APPEND(search->steps, search->count) =
				(struct step){ writers.items[i], witness };
		search->seen[writers.items[i]] = true;
	}
}

static void add_sources(struct search *search, struct step step)
{
	const struct reals *reals = &search->flow->reals[step.line];
	for (size_t i = 0; i < reals->source_count; i++)
		for (int n = 0; n < reals->sources[i].count; n++)
			add_writers(search, step.line, reals->sources[i].first + n, step.witness);
}

/* A load from shared or local memory may get what any store has put there. */
static void pass_through(struct search *search, struct step step)
{
	enum role role = search->flow->reals[step.line].role;
	bool is_local = role == ROLE_LOCAL_LOAD;
	if (!is_local && role != ROLE_SHARED_LOAD) {
		add_sources(search, step);
		return;
	}
	for (size_t i = 0; !search->follows_memory[is_local] && i < search->flow->listing->count;
	     i++)
		if (search->flow->reals[i].role ==
		    (is_local ? ROLE_LOCAL_STORE : ROLE_SHARED_STORE))
			add_sources(search, (struct step){ i, step.witness });
	search->follows_memory[is_local] = true;
}

void cause_mark_slice(const struct dataflow *flow, const struct lines *stores, bool *marks)
{
	CLEANUP(search_free) struct search search = search_make(flow);
	for (size_t i = 0; i < stores->count; i++)
		add_sources(&search, (struct step){ stores->items[i] });
	for (size_t i = 0; i < search.count; i++) {
		marks[search.steps[i].line] =
			flow->reals[search.steps[i].line].role == ROLE_ARITHMETIC;
		pass_through(&search, search.steps[i]);
	}
}

/*
 * Queues the writers of the witness's bad values, from index `first` on. Returns the cause that the
 * line is by itself.
 */
static enum cause follow_bad(struct search *search, struct witness witness, size_t first,
			     bool with_inf)
{
	const struct nan_probe *nan_probe = witness.nan_probe;
	enum cause cause = nan_probe->value_count > first ? CAUSE_MADE : CAUSE_CONSTANT;
	for (size_t i = first; i < nan_probe->value_count; i++) {
		const struct real_operand *value = &nan_probe->values[i];
		if (!witness_is_bad(witness, i, with_inf))
			continue;
		cause = cause == CAUSE_ARGUMENT || value->kind != VALUE_REGISTER ? CAUSE_ARGUMENT
										 : CAUSE_UNKNOWN;
		if (value->kind == VALUE_REGISTER)
			add_writers(search, nan_probe->line,
				    (int)value->number + (value->type == REAL_F64), witness);
	}
	return cause;
}

struct verdict cause_find(const struct dataflow *flow, const struct witness *lines,
			  struct witness store, bool with_inf)
{
	CLEANUP(search_free) struct search search = search_make(flow);
	struct verdict best = { CAUSE_UNKNOWN, store.nan_probe->line, store };
	follow_bad(&search, store, 0, with_inf);
	for (size_t i = 0; i < search.count; i++) {
		struct step step = search.steps[i];
		enum role role = flow->reals[step.line].role;
		enum cause cause = role == ROLE_LOAD || role == ROLE_SHARED_LOAD ? CAUSE_MEMORY
				   : role == ROLE_TENSOR			 ? CAUSE_TENSOR
				   : role == ROLE_ARGUMENT			 ? CAUSE_ARGUMENT
										 : CAUSE_UNKNOWN;
		if (lines[step.line].event)
			cause = follow_bad(&search, step.witness = lines[step.line], 1, with_inf);
		else if (!lines[step.line].nan_probe)
			pass_through(&search, step);
		/*
		 * A value in shared memory came from global memory, and a later step may find that
		 * load.
		 */
		if (cause > best.cause || (role == ROLE_LOAD && best.cause == CAUSE_MEMORY &&
					   flow->reals[best.line].role == ROLE_SHARED_LOAD))
			best = (struct verdict){ cause, step.line, step.witness };
	}
	return best;
}

bool cause_divides(const struct dataflow *flow, size_t line)
{
	CLEANUP(lines_free) struct lines writers = { 0 };
	const struct reals *reals = &flow->reals[line];
	for (size_t i = 0; i < reals->source_count; i++)
		dataflow_writers(flow, line, reals->sources[i].first, &writers);
	for (size_t i = 0; i < writers.count; i++)
		if (starts_with(flow->listing->lines[writers.items[i]].instruction.shape,
				"MUFU.RCP"))
			return true;
	return false;
}
