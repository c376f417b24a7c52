#include "finder/dataflow.h"

#include "editor/flow.h"

void lines_free(struct lines *lines)
{
	free(lines->items);
}

static void lines_add(struct lines *lines, size_t line)
{
	*APPEND(lines->items, lines->count) = line;
}

static bool writes(const struct dataflow *flow, size_t line, int number)
{
	return runs_overlap(flow->reals[line].written, (struct register_run){ number, 1 });
}

static bool is_a(const struct dataflow *flow, size_t line, const char *operation)
{
	return shape_is(flow->listing->lines[line].instruction.shape, operation);
}

/*
 * Adds the register's writers in a subroutine of the kernel, such as that for a division. Returns
 * false if there are none.
 */
static bool add_callee_writers(const struct dataflow *flow, size_t call, int number,
			       struct lines *ret)
{
	const struct listing *listing = flow->listing;
	const struct line *entry = flow_destination(listing, &listing->lines[call]);
	size_t before = ret->count;
	for (size_t i = entry ? (size_t)(entry - listing->lines) : listing->count, last = i;
	     i < listing->count; i++) {
		const struct line *line = &listing->lines[i],
				  *target = flow_destination(listing, line);
		if (writes(flow, i, number))
			lines_add(ret, i);
		if (target && !is_a(flow, i, "CALL"))
			last = MAX(last, (size_t)(target - listing->lines));
		if (i >= last && !flow_falls_through(line))
			break;
	}
	return ret->count > before;
}

/*
 * A predicated write may be skipped, so the search goes on past it. With `is_strict` the search
 * ends there anyway, unless the write is a copy or a constant: the register's earlier value may be
 * left over from another variable.
 */
static void find_writers(const struct dataflow *flow, size_t line, int number, bool is_strict,
			 struct lines *ret, struct lines *in_callees)
{
	autofree bool *seen = xcalloc(flow->listing->count, sizeof *seen);
	CLEANUP(lines_free) struct lines pending = { 0 };
	const struct instruction *user = &flow->listing->lines[line].instruction;
	for (lines_add(&pending, line); pending.count;) {
		size_t later = pending.items[--pending.count];
		for (size_t i = 0; i < flow->earlier[later].count; i++) {
			size_t at = flow->earlier[later].items[i];
			const struct instruction *own = &flow->listing->lines[at].instruction;
			enum role role = flow->reals[at].role;
			if (seen[at] || (is_a(flow, at, "CALL") && later == at + 1 &&
					 add_callee_writers(flow, at, number, in_callees)))
				continue;
			seen[at] = true;
			bool is_sure =
				!own->guard.kind ||
				(user->guard.kind && user->guard.integer == own->guard.integer &&
				 user->guard_negated == own->guard_negated) ||
				(is_strict && role != ROLE_COPY && role != ROLE_CONSTANT);
			if (writes(flow, at, number))
				lines_add(ret, at);
			if (!writes(flow, at, number) || !is_sure)
				lines_add(&pending, at);
		}
	}
}

void dataflow_writers(const struct dataflow *flow, size_t line, int number, struct lines *ret)
{
	find_writers(flow, line, number, false, ret, ret);
}

/* What is known so far of the type of a 32-bit word. */
struct guess {
	const struct dataflow *flow;
	bool *followed; /* by line */
	enum real type;
	bool is_torn, has_integer;
};

static void follow(struct guess *guess, size_t line, int number, bool in_halves);

static void follow_sources(struct guess *guess, size_t line, bool in_halves)
{
	const struct reals *reals = &guess->flow->reals[line];
	if (guess->followed[line])
		return;
	guess->followed[line] = true;
	for (size_t i = 0; i < reals->source_count; i++)
		follow(guess, line, reals->sources[i].first, in_halves);
}

/* Threads trade values by stores, a barrier and loads. */
static void follow_exchange(struct guess *guess, size_t load, bool in_halves)
{
	bool has_store = false;
	for (size_t i = load; i-- && !(has_store && is_a(guess->flow, i, "BAR"));) {
		if (guess->flow->reals[i].role != ROLE_SHARED_STORE)
			continue;
		has_store = true;
		follow_sources(guess, i, in_halves);
	}
}

static void take_writer(struct guess *guess, size_t line, int number, bool in_halves,
			bool is_routine)
{
	const struct reals *reals = &guess->flow->reals[line];
	enum real type = reals->result.type;
	if (reals->role == ROLE_COPY || reals->role == ROLE_HALF_COPY) {
		follow_sources(guess, line, in_halves || reals->role == ROLE_HALF_COPY);
	} else if (reals->role == ROLE_SHARED_LOAD) {
		follow_exchange(guess, line, in_halves);
	} else if (reals->role == ROLE_ARITHMETIC || reals->role == ROLE_TENSOR) {
		bool is_low_word = type == REAL_F64 && (number - reals->written.first) % 2 == 0;
		guess->is_torn |= !type || is_low_word || (in_halves && !real_is_half(type)) ||
				  (guess->type && guess->type != type);
		guess->type = type;
	} else {
		guess->has_integer |= reals->role == ROLE_INTEGER && !is_routine;
	}
}

/*
 * Subroutines assemble their special results from bits, and reuse registers, so their writers count
 * only if no other writer gives a type.
 */
static void follow(struct guess *guess, size_t line, int number, bool in_halves)
{
	CLEANUP(lines_free) struct lines writers = { 0 };
	CLEANUP(lines_free) struct lines in_callees = { 0 };
	struct guess routines = { guess->flow, guess->followed };
	find_writers(guess->flow, line, number, true, &writers, &in_callees);
	for (size_t i = 0; i < writers.count; i++)
		take_writer(guess, writers.items[i], number, in_halves, false);
	for (size_t i = 0; i < in_callees.count; i++)
		take_writer(&routines, in_callees.items[i], number, in_halves, true);
	if (!guess->type && !routines.is_torn && !routines.has_integer)
		guess->type = routines.type;
}

/*
 * Infers a register's type. Integer writers do not rule out an f64, whose exponent is often
 * inserted by integer arithmetic.
 */
static enum real type_of(const struct dataflow *flow, size_t line, int number, bool is_lenient)
{
	autofree bool *followed = xcalloc(flow->listing->count, sizeof *followed);
	struct guess guess = { flow, followed };
	follow(&guess, line, number, false);
	return guess.is_torn || (guess.has_integer && guess.type != REAL_F64 && !is_lenient)
		       ? REAL_NONE
		       : guess.type;
}

static size_t find_stored(const struct dataflow *flow, size_t line, bool is_lenient,
			  struct real_operand ret[MOST_REALS])
{
	const struct reals *reals = &flow->reals[line];
	const char *shape = flow->listing->lines[line].instruction.shape;
	size_t count = 0;
	if (!reals->source_count || shape_has_modifier(shape, "U8") ||
	    shape_has_modifier(shape, "S8") ||
	    (reals->role != ROLE_STORE &&
	     !(reals->role == ROLE_SHARED_STORE && flow->has_bulk_stores)))
		return 0;
	/*
	 * An atomic operation on floating-point numbers names its type. Any other is on integers.
	 */
	bool is_atomic = starts_with(shape, "RED") || starts_with(shape, "ATOM");
	struct register_run data = reals->sources[0];
	for (int i = 0; i < data.count; i++) {
		enum real type = is_atomic ? reals->result.type
					   : type_of(flow, line, data.first + i, is_lenient);
		if (type && (type != REAL_F64 || i % 2) &&
		    (real_is_half(type) || reals->result.halves != LOW_HALF))
			ret[count++] = (struct real_operand){ type, VALUE_REGISTER,
							      (uint32_t)(data.first + i -
									 (type == REAL_F64)),
							      .halves = reals->result.halves };
	}
	return count;
}

/*
 * Where a loop's tail is unrolled, a store's register may hold an old integer on the paths that
 * skip both the arithmetic and the store. Such a store counts if most stores of the same shape
 * certainly have its type.
 */
size_t dataflow_stored(const struct dataflow *flow, size_t line,
		       struct real_operand ret[MOST_REALS])
{
	const struct line *lines = flow->listing->lines;
	size_t count = find_stored(flow, line, !flow->stored[line], ret);
	ptrdiff_t votes = 0;
	for (size_t i = 0; count && !flow->stored[line] && i < flow->listing->count; i++)
		if (flow->reals[i].role >= ROLE_STORE &&
		    strcmp(lines[i].instruction.shape, lines[line].instruction.shape) == 0)
			votes += flow->stored[i] == ret->type ? 1 : -1;
	return flow->stored[line] || votes > 0 ? count : 0;
}

struct dataflow dataflow_make(const struct listing *listing)
{
	struct dataflow flow = { listing, xcalloc(listing->count, sizeof *flow.reals),
				 xcalloc(listing->count, sizeof *flow.earlier) };
	CLEANUP(lines_free) struct lines tables = { 0 };
	for (size_t i = 0; i < listing->count; i++) {
		const struct line *line = &listing->lines[i],
				  *destination = flow_destination(listing, line);
		flow.reals[i] = reals_of(&line->instruction);
		flow.has_bulk_stores |= flow.reals[i].role == ROLE_BULK_STORE;
		if (destination)
			lines_add(&flow.earlier[destination - listing->lines], i);
		if (flow_falls_through(line) && i + 1 < listing->count)
			lines_add(&flow.earlier[i + 1], i);
		if (flow_is_indirect(line))
			lines_add(&tables, i);
	}
	for (size_t i = 1; i < listing->count; i++)
		for (size_t n = flow.earlier[i].count ? 0 : tables.count; n--;)
			lines_add(&flow.earlier[i], tables.items[n]);
	flow.stored = xcalloc(listing->count, sizeof *flow.stored);
	for (size_t i = 0; i < listing->count; i++) {
		struct real_operand values[MOST_REALS];
		flow.stored[i] = find_stored(&flow, i, false, values) ? values->type : REAL_NONE;
	}
	return flow;
}

void dataflow_free(struct dataflow *flow)
{
	for (size_t i = 0; flow->earlier && i < flow->listing->count; i++)
		lines_free(&flow->earlier[i]);
	free(flow->earlier);
	free(flow->reals);
	free(flow->stored);
}
