/*
 * A forward dataflow analysis. Code gets the descriptor by loading it from the constant bank, and
 * keeps it until the registers are written. An access that names its pair shows that the pair holds
 * the descriptor there. The text may be many functions with nothing between them, and need have no
 * labels.
 */
#include "sass/descriptor.h"

#include "sass/effect.h"
#include "sass/oracle.h"

#define NO_STEP SIZE_MAX
#define EVEN_BITS UINT64_C(0x5555555555555555)

/*
 * Where the descriptor is at one point. In `held`, an even uniform register's bit is set if it has
 * the descriptor's low half, and an odd register's if it has the high half.
 */
struct state {
	uint64_t held;
	uint64_t spoiled;    /* the registers that the current call may have overwritten */
	uint8_t carriers[2]; /* for each half: 1 + the general register that has it, or 0 */
	uint8_t latest;	     /* 1 + the pair that was loaded or used last, or 0 */
	bool reached, in_call;
};

/* One instruction, with its position and the state before it. */
struct step {
	struct effect effect;
	struct state before;
	uint64_t offset; /* as the text counts */
	size_t target;
	uint32_t section; /* within which offsets are unique */
	bool noted, queued;
};

/* The steps of one function, and what is known of it as a whole. */
struct function {
	struct step *steps;
	size_t first, end;
	struct state at_indirect; /* what all indirect branches have in common */
	uint64_t spoiled_by_calls;
	bool grew; /* `at_indirect` or `spoiled_by_calls` has changed */
	size_t *queue, queued;
};

static struct step step_of(const struct instruction *instruction)
{
	return (struct step){ effect_of(instruction), .target = NO_STEP };
}

static struct step step_of_statement(const struct source *source, const struct statement *statement)
{
	struct instruction instruction;
	size_t column;
	autofree struct error *err = source_parse(source, statement, &instruction, &column);
	struct step step = step_of(&instruction);
	step.effect.lacks_pair &= !err && !statement->error;
	return step;
}

/* Clears *known if another path disagrees with it. Returns true if a fact was lost. */
static bool agree(uint8_t *known, uint8_t other)
{
	bool lost = *known && *known != other;
	if (lost)
		*known = 0;
	return lost;
}

/* Merges a path's state into *known. Returns true if *known has changed. */
static bool meet(struct state *known, struct state path)
{
	if (!known->reached) {
		*known = path;
		return true;
	}
	bool changed = known->held & ~path.held || path.spoiled & ~known->spoiled ||
		       (path.in_call && !known->in_call);
	known->held &= path.held;
	known->spoiled |= path.spoiled;
	known->in_call |= path.in_call;
	changed |= agree(&known->latest, path.latest);
	for (int half = 0; half < 2; half++)
		changed |= agree(&known->carriers[half], path.carriers[half]);
	return changed;
}

static void enqueue(struct function *function, size_t index)
{
	if (!function->steps[index].queued)
		*APPEND(function->queue, function->queued) = index;
	function->steps[index].queued = true;
}

static void arrive(struct function *function, size_t index, struct state state)
{
	if (index >= function->first && index < function->end &&
	    meet(&function->steps[index].before, state))
		enqueue(function, index);
}

static struct state with_shown_pair(const struct step *step, struct state state)
{
	if (step->effect.shown) {
		state.held |= uniforms_from(step->effect.shown - 1, 2);
		state.latest = step->effect.shown;
	}
	return state;
}

static struct state state_after(const struct step *step)
{
	struct state state = with_shown_pair(step, step->before);
	bool copies = (step->effect.copied && state.held >> (step->effect.copied - 1) & 1) ||
		      (step->effect.carrier &&
		       step->effect.carrier == state.carriers[!(step->effect.written & EVEN_BITS)]);
	uint64_t gained = copies ? step->effect.written : step->effect.loaded;
	for (int half = 0; half < 2; half++) {
		if (step->effect.carried == 1 + half)
			state.carriers[half] = (uint8_t)(1 + step->effect.first);
		else if ((unsigned)(state.carriers[half] - 1 - step->effect.first) <
			 step->effect.count)
			state.carriers[half] = 0;
	}
	state.held = (state.held & ~step->effect.written) | gained;
	state.spoiled = (state.spoiled | step->effect.written) & ~gained;
	if (gained)
		state.latest = (uint8_t)(1 + (__builtin_ctzll(gained) & ~1));
	return state;
}

/* Enters the callee if the text has it, and gives the state after the call. */
static struct state follow_call(struct function *function, const struct step *step,
				struct state state)
{
	bool local = step->target >= function->first && step->target < function->end;
	uint64_t spoiled =
		local ? function->spoiled_by_calls : uniforms_from(0, FIRST_SAVED_UNIFORM);
	arrive(function, step->target,
	       (struct state){ state.held, .latest = state.latest, .reached = true,
			       .in_call = true });
	state.held &= ~spoiled;
	state.spoiled |= spoiled;
	return state;
}

static void follow(struct function *function, size_t index)
{
	const struct step *step = &function->steps[index];
	struct state state = state_after(step);
	if (step->effect.computed)
		function->grew |= meet(&function->at_indirect, state);
	if (step->effect.transfer == BRANCHES) {
		arrive(function, step->target, state);
	} else if (step->effect.transfer == CALLS) {
		state = follow_call(function, step, state);
	} else if (step->effect.transfer == RETURNS && state.in_call) {
		function->grew |= (state.spoiled & ~function->spoiled_by_calls) != 0;
		function->spoiled_by_calls |= state.spoiled;
	}
	if (step->effect.conditional || step->effect.transfer == GOES_ON ||
	    step->effect.transfer == CALLS)
		arrive(function, index + 1, state);
}

/* Code that no known path reaches is where the indirect branches lead, or another entry. */
static void follow_all_paths(struct function *function)
{
	for (size_t i = function->first; i < function->end; i++)
		function->steps[i].before = (struct state){ 0 };
	for (size_t i = function->first; i < function->end; i++) {
		if (function->steps[i].before.reached)
			continue;
		bool indirect = i > function->first && function->at_indirect.reached;
		arrive(function, i,
		       indirect ? function->at_indirect : (struct state){ .reached = true });
		while (function->queued) {
			size_t index = function->queue[--function->queued];
			function->steps[index].queued = false;
			follow(function, index);
		}
	}
}

static uint64_t pairs_in(uint64_t held)
{
	return held & held >> 1 & EVEN_BITS;
}

/* The pair that holds the descriptor before the step, or -1. */
static int choose_pair(const struct function *function, const struct step *step)
{
	struct state state = with_shown_pair(step, step->before);
	uint64_t pairs = pairs_in(state.held);
	/* An indirect branch may lead past a load, so a choice must suit that path too. */
	if (function->at_indirect.reached && !step->effect.shown && pairs & (pairs - 1))
		pairs &= pairs_in(function->at_indirect.held);
	if (state.latest && pairs >> (state.latest - 1) & 1)
		return state.latest - 1;
	return pairs ? __builtin_ctzll(pairs) : -1;
}

static void name_pair(struct source *source, struct statement *statement, int pair)
{
	if (pair >= 0) {
		autofree char *operand = xasprintf("desc[UR%d]", pair);
		source_add_operand(source, statement, operand);
		return;
	}
	statement_fail(statement, strspn(statement->text, " \t"),
		       error_new(ERR_CANNOT_ENCODE,
				 "no uniform register is known to hold the memory descriptor here; "
				 "name it after the last operand, as in ', desc[UR4]', or load it "
				 "first, as in 'ULDC.64 UR4, c[0x0][%#x]'",
				 DESCRIPTOR_AT));
}

/*
 * Whether the function is a whole kernel that never reads the descriptor. Some of NVIDIA's
 * libraries have such kernels.
 */
static bool is_kernel_without_descriptor(const struct function *function)
{
	bool whole = false;
	for (size_t i = function->first; i < function->end; i++) {
		if (function->steps[i].effect.reads_descriptor)
			return false;
		whole |= function->steps[i].effect.starts_kernel;
	}
	return whole;
}

/* Step `base` is the source's first statement. */
static void name_in_function(struct function function, struct source *source, size_t base)
{
	do {
		function.grew = false;
		follow_all_paths(&function);
	} while (function.grew);
	free(function.queue);
	bool does_without = is_kernel_without_descriptor(&function);
	for (size_t i = function.first; i < function.end; i++) {
		const struct step *step = &function.steps[i];
		if (step->effect.lacks_pair && !(does_without && step->effect.can_do_without))
			name_pair(source, &source->statements[i - base],
				  choose_pair(&function, step));
	}
}

/* A function ends with its section, or with a branch to itself that no other branch has passed. */
static void name_in_steps(struct step *steps, size_t count, struct source *source, size_t base)
{
	for (size_t i = 0, first = 0, farthest = 0; i < count; i++) {
		if (steps[i].target != NO_STEP)
			farthest = MAX(farthest, steps[i].target);
		if (i + 1 == count || steps[i + 1].section != steps[i].section ||
		    (steps[i].target == i && farthest == i && !steps[i].effect.conditional)) {
			name_in_function((struct function){ steps, first, i + 1 }, source, base);
			first = farthest = i + 1;
		}
	}
}

struct place {
	uint64_t offset;
	size_t index;
	uint32_t section;
};

static int compare_places(const void *one, const void *other)
{
	const struct place *a = one, *b = other;
	if (a->section != b->section)
		return a->section < b->section ? -1 : 1;
	return (a->offset > b->offset) - (a->offset < b->offset);
}

/*
 * Sets each branch's target step. Labels count from `start` by position. A numeric target is an
 * offset, as the listing's address comments give it.
 */
static void link_steps(struct step *steps, size_t count, uint64_t start)
{
	autofree struct place *places = xcalloc(count, sizeof *places);
	size_t place_count = 0;
	for (size_t i = 0; i < count; i++)
		if (steps[i].noted)
			places[place_count++] =
				(struct place){ steps[i].offset, i, steps[i].section };
	qsort(places, place_count, sizeof *places, compare_places);
	for (struct step *step = steps; step < steps + count; step++) {
		if (step->effect.destination == UINT64_MAX)
			continue;
		struct place key = { step->effect.destination, 0, step->section };
		const struct place *place =
			step->effect.to_label
				? NULL
				: bsearch(&key, places, place_count, sizeof key, compare_places);
		/* A target with no address comment is found by its distance from the branch. */
		uint64_t from = step->effect.to_label
					? start + (size_t)(step - steps) * sizeof(word_t)
					: step->offset;
		size_t index = place ? place->index
				     : (size_t)(step - steps +
						(int64_t)(step->effect.destination - from) /
							(int64_t)sizeof(word_t));
		if (index < count && steps[index].section == step->section)
			step->target = index;
	}
}

void descriptors_name(uint32_t arch, struct source *source, uint64_t start)
{
	source_place(source, start, false);
	if (!oracle_hides_descriptors(arch))
		return;
	autofree struct step *steps = xcalloc(source->count, sizeof *steps);
	uint64_t offset = start;
	for (size_t i = 0, section = 0; i < source->count; i++, offset += sizeof(word_t)) {
		const struct statement *statement = &source->statements[i];
		if (statement->has_noted_address)
			offset = statement->noted_address;
		section += i && (statement->scope != statement[-1].scope || !offset);
		steps[i] = step_of_statement(source, statement);
		steps[i].offset = offset;
		steps[i].noted = statement->has_noted_address;
		steps[i].section = (uint32_t)section;
	}
	link_steps(steps, source->count, start);
	name_in_steps(steps, source->count, source, 0);
}

void descriptors_name_within(uint32_t arch, struct source *source, const char *const *texts,
			     size_t count)
{
	if (!oracle_hides_descriptors(arch))
		return;
	autofree struct step *steps = xcalloc(count, sizeof *steps);
	size_t base = source->statements->address / sizeof(word_t);
	for (size_t i = 0; i < count; i++) {
		struct instruction old;
		instruction_read(texts[i], &old);
		steps[i] = step_of(&old);
		steps[i].effect.lacks_pair = false;
		uint8_t shown = steps[i].effect.shown;
		if (i - base < source->count)
			steps[i] = step_of_statement(source, &source->statements[i - base]);
		/*
		 * The pair that the first replaced line named still holds the descriptor, since no
		 * new line precedes it.
		 */
		if (i == base && !steps[i].effect.shown)
			steps[i].effect.shown = shown;
		steps[i].offset = i * sizeof(word_t);
	}
	link_steps(steps, count, 0);
	name_in_steps(steps, count, source, base);
}
