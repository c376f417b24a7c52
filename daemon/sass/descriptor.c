/*
 * A forward dataflow analysis. Code gets the descriptor by loading it from the constant bank, and
 * keeps it until the registers are written. An access that names its pair shows that the pair holds
 * it there. The text may be many functions with nothing between them, and need have no labels.
 */
#include "sass/descriptor.h"

#include "sass/oracle.h"

enum { DESCRIPTOR_AT = 0x118, STACK_TOP_AT = 0x28 }; /* in constant bank 0 */
enum { UNIFORM_COUNT = 63 };
/* A function of another section leaves the registers from these on as they were. */
enum { FIRST_SAVED_GENERAL = 16, FIRST_SAVED_UNIFORM = 36 };

#define NO_STEP SIZE_MAX
#define EVEN_BITS UINT64_C(0x5555555555555555)

enum transfer { GOES_ON, BRANCHES, BRANCHES_ANYWHERE, CALLS, RETURNS, EXITS };

/* A register's bit is set if it has the descriptor's low half, or its high half if it is odd. */
struct state {
	uint64_t held;
	uint64_t spoiled;    /* those that the call in progress may have given another value */
	uint8_t carriers[2]; /* 1 + a general register with the low half, and the high one, or 0 */
	uint8_t latest;	     /* 1 + the pair that was loaded or used last, or 0 */
	bool reached, in_call;
};

/* One instruction, as far as it bears on the descriptor. */
struct step {
	struct state before;
	uint64_t written, loaded;
	uint64_t offset, destination; /* as the text counts */
	size_t target;
	uint32_t section;      /* within which offsets are unique */
	uint8_t shown, copied; /* 1 + the pair that it names, and the register that it copies */
	uint8_t first, count;  /* the general registers that it may write */
	uint8_t carried;       /* 1 + the half that it puts in the first of them */
	uint8_t carrier;       /* 1 + the general register that it copies to a uniform one */
	uint8_t transfer;
	bool noted, conditional, to_label, computed, queued;
	bool lacks_pair, can_do_without, starts_kernel, reads_descriptor;
};

/* The steps of one function, and what is known of it as a whole. */
struct function {
	struct step *steps;
	size_t first, end;
	struct state at_indirect; /* what all indirect branches have in common */
	uint64_t spoiled_by_calls;
	bool grew; /* one of these two has changed */
	size_t *queue, queued;
};

static uint64_t registers_from(int64_t first, int count)
{
	return first >= 0 && first < UNIFORM_COUNT ? ((UINT64_C(1) << count) - 1) << first : 0;
}

static bool ends_with(const char *text, const char *end)
{
	return strlen(text) >= strlen(end) && !strcmp(text + strlen(text) - strlen(end), end);
}

/* The offset in constant bank 0 that is the instruction's last operand, or -1. */
static int64_t constant_of(const struct instruction *instruction)
{
	const struct value *end = instruction->values + instruction->value_count;
	return ends_with(instruction->shape, ",C[#][#]") && !end[-2].integer ? end[-1].integer : -1;
}

static void read_transfer(const struct instruction *instruction, struct step *step)
{
	const char *shape = instruction->shape, *operands = shape_operands(shape);
	bool direct = ends_with(operands, "#");
	if (shape_is(shape, "BRA"))
		step->transfer = direct ? BRANCHES : BRANCHES_ANYWHERE;
	else if (starts_with(shape, "BRX") || starts_with(shape, "JM"))
		step->transfer = BRANCHES_ANYWHERE;
	else if (shape_is(shape, "CALL"))
		step->transfer = CALLS;
	else if (shape_is(shape, "RET") || shape_is(shape, "EXIT"))
		step->transfer = *shape == 'R' ? RETURNS : EXITS;
	step->conditional |= strpbrk(operands, "pq") ||
			     (step->transfer == BRANCHES && strcmp(shape, "BRA #") != 0);
	bool local_call = step->transfer == CALLS && shape_has_modifier(shape, "REL");
	step->computed =
		step->transfer == BRANCHES_ANYWHERE || (local_call && strpbrk(operands, "ru"));
	if (direct && !step->computed && (step->transfer == BRANCHES || local_call)) {
		const struct value *target = &instruction->values[instruction->value_count - 1];
		step->destination = (uint64_t)target->integer;
		step->to_label = target->notation == NOTATION_LABEL;
	}
}

static void read_uniform_result(const struct instruction *instruction, const struct value *result,
				struct step *step)
{
	const char *shape = instruction->shape;
	bool wide = shape_has_modifier(shape, "64") || shape_has_modifier(shape, "WIDE");
	step->written = registers_from(result->integer, 1 + wide);
	if (step->conditional)
		return;
	if ((starts_with(shape, "ULDC u") || starts_with(shape, "ULDC.64 u")) &&
	    constant_of(instruction) == DESCRIPTOR_AT + 4 * (result->integer & 1))
		step->loaded = step->written;
	if (!strcmp(shape, "UMOV u,u") && registers_from(result[1].integer, 1) &&
	    !((result[0].integer ^ result[1].integer) & 1))
		step->copied = (uint8_t)(1 + result[1].integer);
	if (!strcmp(shape, "R2UR u,r"))
		step->carrier = (uint8_t)(1 + result[1].integer);
}

/* Never too few. A result is aligned to its width. */
static int general_width(const char *shape, int64_t first)
{
	autofree char *name = xstrndup(shape, (size_t)(shape_operands(shape) - shape));
	int aligned = first & 1 ? 1 : first & 2 ? 2 : 4;
	if (strstr(name, "128") || strstr(name, "MMA") || shape_is(name, "LDSM"))
		return aligned;
	bool pair = strstr(name, "64") || strstr(name, "WIDE") || *name == 'D' ||
		    shape_is(name, "CS2R") || shape_is(name, "LEPC");
	return MIN(aligned, 1 + pair);
}

/* Code that was compiled with -G keeps the descriptor in general registers. */
static void read_general_result(const struct instruction *instruction, const struct value *result,
				struct step *step)
{
	const char *shape = instruction->shape;
	int64_t half = constant_of(instruction) - DESCRIPTOR_AT;
	/* A texture or surface instruction can have two results. */
	if (*shape == 'T' || starts_with(shape, "SU")) {
		step->count = UINT8_MAX;
	} else if (result->integer != ALL_ONES) {
		step->first = (uint8_t)result->integer;
		step->count = (uint8_t)general_width(shape, result->integer);
		if (!step->conditional && (half == 0 || half == 4) &&
		    (!strcmp(shape, "MOV r,C[#][#]") || starts_with(shape, "IMAD.MOV.U32 r,r,r,C")))
			step->carried = (uint8_t)(1 + half / 4);
	}
}

/* The first operand that is no predicate is the result, except in a comparison. */
static void read_result(const struct instruction *instruction, struct step *step)
{
	const char *at = shape_operands(instruction->shape);
	const struct value *result = instruction->values;
	for (at += *at != 0; starts_with(at, "p,") || starts_with(at, "q,"); at += 2)
		result++;
	if (strstr(instruction->shape, "SETP") ||
	    result >= instruction->values + instruction->value_count)
		return;
	if (*at == VALUE_UNIFORM)
		read_uniform_result(instruction, result, step);
	else if (*at == VALUE_REGISTER)
		read_general_result(instruction, result, step);
}

static void read_access(const struct instruction *instruction, struct step *step)
{
	const char *shape = instruction->shape;
	if (ends_with(shape, ",DESC[u+#]") && strstr(shape, "[r.64")) {
		int64_t pair = instruction->values[instruction->value_count - 2].integer;
		step->shown = registers_from(pair, 2) && !(pair & 1) ? (uint8_t)(1 + pair) : 0;
	}
	step->lacks_pair = strstr(shape, "[r.64+#]") && !strstr(shape, "DESC[");
	/* Only this operation has a form without a descriptor that nvdisasm prints the same. */
	step->can_do_without = shape_is(shape, "LDGSTS");
	step->starts_kernel = constant_of(instruction) == STACK_TOP_AT;
	step->reads_descriptor = step->shown || constant_of(instruction) == DESCRIPTOR_AT;
}

/* An instruction that was not understood may write any register. */
static struct step step_of(const struct instruction *instruction)
{
	struct step step = { .destination = UINT64_MAX, .target = NO_STEP };
	step.conditional = instruction->guard.kind &&
			   (instruction->guard_negated || instruction->guard.integer != ALL_ONES);
	read_transfer(instruction, &step);
	if (!*instruction->shape) {
		step.written = UINT64_MAX;
		step.count = UINT8_MAX;
	} else if (step.transfer == CALLS) {
		step.count = shape_has_modifier(instruction->shape, "ABS") ? FIRST_SAVED_GENERAL
									   : UINT8_MAX;
	} else if (step.transfer == GOES_ON) {
		read_result(instruction, &step);
	}
	read_access(instruction, &step);
	return step;
}

static struct step step_of_statement(const struct source *source, const struct statement *statement)
{
	struct instruction instruction;
	size_t column;
	autofree struct error *err = source_parse(source, statement, &instruction, &column);
	struct step step = step_of(&instruction);
	step.lacks_pair &= !err && !statement->error;
	return step;
}

/* Forgets a fact on which two paths differ. True if it was known. */
static bool agree(uint8_t *known, uint8_t other)
{
	bool lost = *known && *known != other;
	if (lost)
		*known = 0;
	return lost;
}

/* Adds a path to what is known of the others. True if that has changed. */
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
	if (step->shown) {
		state.held |= registers_from(step->shown - 1, 2);
		state.latest = step->shown;
	}
	return state;
}

static struct state state_after(const struct step *step)
{
	struct state state = with_shown_pair(step, step->before);
	bool copies =
		(step->copied && state.held >> (step->copied - 1) & 1) ||
		(step->carrier && step->carrier == state.carriers[!(step->written & EVEN_BITS)]);
	uint64_t gained = copies ? step->written : step->loaded;
	for (int half = 0; half < 2; half++) {
		if (step->carried == 1 + half)
			state.carriers[half] = (uint8_t)(1 + step->first);
		else if ((unsigned)(state.carriers[half] - 1 - step->first) < step->count)
			state.carriers[half] = 0;
	}
	state.held = (state.held & ~step->written) | gained;
	state.spoiled = (state.spoiled | step->written) & ~gained;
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
		local ? function->spoiled_by_calls : registers_from(0, FIRST_SAVED_UNIFORM);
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
	if (step->computed)
		function->grew |= meet(&function->at_indirect, state);
	if (step->transfer == BRANCHES) {
		arrive(function, step->target, state);
	} else if (step->transfer == CALLS) {
		state = follow_call(function, step, state);
	} else if (step->transfer == RETURNS && state.in_call) {
		function->grew |= (state.spoiled & ~function->spoiled_by_calls) != 0;
		function->spoiled_by_calls |= state.spoiled;
	}
	if (step->conditional || step->transfer == GOES_ON || step->transfer == CALLS)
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
	if (function->at_indirect.reached && !step->shown && pairs & (pairs - 1))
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

/* Some of NVIDIA's libraries have such kernels. */
static bool is_kernel_without_descriptor(const struct function *function)
{
	bool whole = false;
	for (size_t i = function->first; i < function->end; i++) {
		if (function->steps[i].reads_descriptor)
			return false;
		whole |= function->steps[i].starts_kernel;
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
		if (step->lacks_pair && !(does_without && step->can_do_without))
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
		    (steps[i].target == i && farthest == i && !steps[i].conditional)) {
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

/* Labels count from `start` by position. A number is an offset, as the listing's comments give it.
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
		if (step->destination == UINT64_MAX)
			continue;
		struct place key = { step->destination, 0, step->section };
		const struct place *place = step->to_label ? NULL
							   : bsearch(&key, places, place_count,
								     sizeof key, compare_places);
		/* Other lines lie at their distance from the branch. */
		uint64_t from = step->to_label ? start + (size_t)(step - steps) * sizeof(word_t)
					       : step->offset;
		size_t index = place ? place->index
				     : (size_t)(step - steps +
						(int64_t)(step->destination - from) /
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
		steps[i].lacks_pair = false;
		uint8_t shown = steps[i].shown;
		if (i - base < source->count)
			steps[i] = step_of_statement(source, &source->statements[i - base]);
		/* What the first replaced line has shown is still so, since nothing new precedes
		 * it. */
		if (i == base && !steps[i].shown)
			steps[i].shown = shown;
		steps[i].offset = i * sizeof(word_t);
	}
	link_steps(steps, count, 0);
	name_in_steps(steps, count, source, base);
}
