#include "prober/stage.h"

#include "cubin/encode.h"
#include "editor/aim.h"
#include "editor/timing.h"
#include "editor/usage.h"

enum { WIDEST_RESULT = 4, FIRST_PAIR = 2, HOOK_WORKSPACE = 7 };

struct error *stage_open(struct snapshot *snapshot, struct function *function, struct stage *ret)
{
	*ret = (struct stage){ 0 };
	TRY(revision_open(snapshot->lock->program, function, &ret->revision));
	function = ret->function = snapshot_add_function(snapshot, function);
	TRY(snapshot_fetch(snapshot, function->module));
	TRY(resident_module_open(snapshot, function->module, &ret->resident_module));
	const struct object *object = &ret->resident_module.compiled;
	ret->needs = needs_of(object, resident_module_section(&ret->resident_module, function));
	/* Any kernel may be a device function's caller. */
	for (size_t i = 0; !function->elf.is_kernel && i < object->cubin.function_count; i++) {
		CLEANUP(needs_free)
		struct needs caller = needs_of(object, object->cubin.functions[i].section);
		ret->needs.stack = MAX(ret->needs.stack, caller.stack);
	}
	return NULL;
}

struct error *stage_open_kernel(struct program *program, struct function *kernel,
				const struct object *compiled, struct stage *ret)
{
	*ret = (struct stage){ .needs = needs_of(compiled,
						 object_section_of(compiled, kernel->elf.name)) };
	return revision_open(program, kernel, &ret->revision);
}

struct error *stage_open_home(struct snapshot *snapshot, struct stage *stage)
{
	stage->redirect = patch_list_redirecting(&snapshot->patches, stage->function);
	if (!stage->redirect)
		return NULL;
	struct function *old = catalog_at(&snapshot->lock->program->catalog,
					  patch_first_range(stage->redirect)->site.address);
	old = snapshot_add_function(snapshot, old);
	TRY(snapshot_fetch(snapshot, old->module));
	return resident_module_open(snapshot, old->module, &stage->home);
}

void stage_free(struct stage *stage)
{
	resident_module_free(&stage->home);
	revision_free(&stage->revision);
	resident_module_free(&stage->resident_module);
	needs_free(&stage->needs);
	budget_free(&stage->budget);
	free(stage->collective);
}

static void mark(bool *set, int64_t first, int64_t count)
{
	for (int64_t i = MAX(first, 0); first != ALL_ONES && i < MIN(first + count, REGISTER_COUNT);
	     i++)
		set[i] = true;
}

static void mark_operands(bool *set, const struct instruction *instruction)
{
	for (const struct value *value = instruction->values;
	     value < instruction->values + instruction->value_count; value++)
		if (value->kind == VALUE_REGISTER)
			mark(set, value->integer, WIDEST_RESULT);
}

static bool adjusts_stack(const struct instruction *instruction, const struct usage *usage)
{
	return (starts_with(instruction->shape, "IADD") || shape_is(instruction->shape, "VIADD")) &&
	       usage->written.count == 1 && usage->read_count == 1 &&
	       usage->read->first == STACK_POINTER && !strchr(instruction->shape, '[');
}

static void survey_line(struct stage *stage, const struct instruction *instruction,
			bool loads_stack)
{
	const char *shape = instruction->shape;
	struct usage usage = usage_of(instruction);
	if (!loads_stack && usage.written.first <= STACK_POINTER &&
	    usage.written.first + usage.written.count > STACK_POINTER) {
		stage->moves_stack = true;
		stage->has_stack &= adjusts_stack(instruction, &usage);
	}
	stage->has_matrices |= strstr(shape, "MMA") != NULL;
	if (strstr(shape, "GMMA") && usage.written.count) {
		mark(stage->lent, usage.written.first, REGISTER_COUNT);
		mark_operands(stage->lent, instruction);
	}
}

static bool *find_collective(const struct listing *listing)
{
	bool *within = xcalloc(listing->count, sizeof *within);
	for (size_t i = 1; i < listing->count; i++) {
		const char *shape = listing->lines[i - 1].instruction.shape;
		within[i] = shape_has_modifier(shape, "COLLECTIVE") ||
			    (within[i - 1] && !shape_is(shape, "ENDCOLLECTIVE"));
	}
	return within;
}

static int find_unused_predicate(const struct listing *listing)
{
	unsigned used = 0;
	for (const struct line *line = listing->lines; line < listing->lines + listing->count;
	     line++) {
		const struct instruction *own = &line->instruction;
		if (!*own->shape || strstr(shape_operands(own->shape), "PR"))
			return -1;
		for (size_t i = 0; i <= own->value_count; i++) {
			const struct value *value =
				i < own->value_count ? &own->values[i] : &own->guard;
			if (value->kind == VALUE_PREDICATE && value->integer != ALL_ONES)
				used |= 1U << value->integer;
		}
	}
	return used == (1U << PREDICATE_COUNT) - 1 ? -1 : __builtin_ctz(~used);
}

struct error *stage_survey(struct stage *stage)
{
	const struct listing *listing = &stage->revision.old.listing;
	bool is_kernel = stage->revision.elf.is_kernel;
	uint64_t offset;
	TRY(revision_read(&stage->revision));
	word_t first = word_load(stage->revision.loaded.data);
	stage->budget = budget_make(listing, &stage->revision.unprobed.listing,
				    needs_registers_provided(&stage->needs));
	stage->collective = find_collective(listing);
	stage->unused_predicate = find_unused_predicate(listing);
	stage->has_stack = !is_kernel || (word_bank(first, &offset) == 0 &&
					  word_get(first, OPERANDS_AT, 8) == STACK_POINTER);
	stage->moves_stack = !is_kernel;
	for (size_t i = 0; i < listing->count; i++)
		survey_line(stage, &listing->lines[i].instruction,
			    is_kernel && listing->lines[i].word == first);
	return NULL;
}

uint32_t stage_registers(const struct stage *stage, uint64_t offset)
{
	const struct linear_listing *linear = &stage->revision.old;
	size_t last = linear->listing.count - 1;
	size_t line = MIN(slot_map_first(&linear->slot_map, offset / INSTRUCTION_SIZE), last);
	bool resizes = line < last &&
		       shape_is(linear->listing.lines[line].instruction.shape, "USETMAXREG");
	return MIN(stage->budget.granted[line], stage->budget.granted[line + resizes]);
}

static bool has_barrier(const struct line *line)
{
	return word_get(line->word, WRITE_BARRIER_AT, 3) != NO_BARRIER;
}

/* Results of one kind arrive in order, so compilers give a barrier only to the last. */
static bool is_unawaitable(const struct listing *listing, size_t index, size_t site)
{
	const struct line *line = &listing->lines[index];
	if (has_barrier(line) || !timing_varies(listing, line->instruction.shape))
		return false;
	for (const struct line *later = line + 1; later < listing->lines + site; later++)
		if (has_barrier(later) &&
		    shape_same_operation(line->instruction.shape, later->instruction.shape))
			return false;
	return true;
}

/*
 * The registers that earlier instructions may write while the probe runs, with no barrier to wait
 * on.
 */
struct flight {
	bool registers[REGISTER_COUNT], uniforms[REGISTER_COUNT];
	bool predicates;
};

static void find_flight(const struct stage *stage, const struct footing *footing,
			struct flight *flight)
{
	const struct listing *listing = &stage->revision.old.listing;
	static const char *const fetches[] = { "TEX", "TLD", "TLD4", "TXD", "SULD", NULL };
	size_t site = footing->line + footing->after;
	memcpy(flight->registers, stage->lent, sizeof stage->lent);
	for (size_t i = site; i-- && (i == footing->line || !listing->lines[i + 1].label);) {
		const struct instruction *instruction = &listing->lines[i].instruction;
		struct register_run result = usage_of(instruction).written;
		if (!is_unawaitable(listing, i, site))
			continue;
		/*
		 * Texture and surface fetches have two results, and read their operands in their
		 * own queue.
		 */
		if (shape_is_one_of(instruction->shape, fetches))
			mark_operands(flight->registers, instruction);
		if (!result.count)
			continue;
		bool wide = strstr(instruction->shape, "64") ||
			    !has_variable_latency(instruction->shape) ||
			    strchr("T", *instruction->shape) ||
			    shape_is(instruction->shape, "LDSM");
		mark(result.first < UNIFORM_BASE ? flight->registers : flight->uniforms,
		     result.first % UNIFORM_BASE,
		     wide && result.count == 1 ? WIDEST_RESULT : result.count);
		flight->predicates |= names_predicate(instruction);
	}
	/* The probe reloads an unchanged stack pointer itself, and waits for that load. */
	flight->registers[STACK_POINTER] &= stage->moves_stack;
}

/*
 * Reserves the operands of surface stores. Those stores wait in the texture queue, which
 * say_await_stores() does not cover.
 */
static void spare_surface_stores(const struct listing *listing, size_t site, struct flight *flight)
{
	bool stack = flight->registers[STACK_POINTER];
	for (const struct line *line = listing->lines; line < listing->lines + site; line++)
		if (is_surface_store(line->instruction.shape) &&
		    word_get(line->word, READ_BARRIER_AT, 3) == NO_BARRIER)
			mark_operands(flight->registers, &line->instruction);
	/* No operand that starts at R0 reaches into the stack pointer. */
	flight->registers[STACK_POINTER] = stack;
}

static const char *why_immovable(const struct stage *stage, size_t index)
{
	const struct line *line = &stage->revision.old.listing.lines[index];
	const char *shape = line->instruction.shape;
	unsigned operation = word_opcode(line->word) % (1 << OPERATION_BITS);
	if (stage->collective[index])
		return "these instructions are a collective sequence, which the warp must run "
		       "converged";
	if (!*shape)
		return "nvdisasm cannot read the instruction";
	if (shape_is(shape, "BSYNC") || shape_is(shape, "WARPSYNC"))
		return "a warp's threads meet there, and would part if some ran it in the probe";
	bool aimable = operation == OPCODE_BRANCH % (1 << OPERATION_BITS) ||
		       operation == OPCODE_CALL % (1 << OPERATION_BITS) ||
		       operation == OPCODE_RETURN % (1 << OPERATION_BITS);
	if (is_rooted(&line->instruction) || (line->target && !aimable))
		return "the instruction depends on its own address, or is another patch's jump";
	return NULL;
}

static struct error *check_terms(const struct recipe *recipe, uint32_t registers,
				 const struct flight *flight)
{
	const struct term *term;
	for (size_t i = 0; (term = recipe_term(recipe, i)); i++) {
		bool plain = term_is_in(term, SPACE_REGISTER);
		for (uint32_t n = term->number; (plain || term_is_in(term, SPACE_UNIFORM)) &&
						n < term->number + term_words(term);
		     n++) {
			if (plain && n >= registers)
				return error_new(ERR_UNSAFE,
						 "its threads have no R%u there, only R0 to R%u", n,
						 registers - 1);
			if ((plain ? flight->registers : flight->uniforms)[n])
				return error_new(ERR_UNSAFE,
						 "a value may be on its way into %s there, with no "
						 "barrier to wait on",
						 term->name);
		}
	}
	return NULL;
}

static int take_registers(uint32_t registers, struct flight *flight, int count)
{
	for (int first = count == 1 ? 0 : FIRST_PAIR; first + count <= (int)registers;
	     first += count) {
		if (first != STACK_POINTER && !flight->registers[first] &&
		    !flight->registers[first + count - 1]) {
			mark(flight->registers, first, count);
			return first;
		}
	}
	return -1;
}

static struct error *borrow(uint32_t registers, struct flight *flight, uint32_t hook_registers,
			    bool at_exit, struct footing *footing)
{
	bool taken = flight->predicates || flight->registers[STACK_POINTER];
	for (uint32_t i = 0; hook_registers && i < MAX(hook_registers, HOOK_WORKSPACE); i++)
		taken |= flight->registers[i];
	footing->address = take_registers(registers, flight, 2);
	footing->data = take_registers(registers, flight, 2);
	footing->spare = take_registers(registers, flight, 1);
	footing->extra = take_registers(registers, flight, 1);
	if (taken || footing->data < 0 || footing->spare < 0 || (at_exit && footing->extra < 0))
		return error_new(ERR_UNSAFE, "values may be on their way into the registers that "
					     "the probe needs, with no barrier to wait on");
	return NULL;
}

struct error *stage_judge(const struct stage *stage, const struct recipe *recipe,
			  uint32_t hook_registers, uint64_t offset, bool after, struct footing *ret)
{
	const struct linear_listing *linear = &stage->revision.old;
	const struct listing *listing = &linear->listing;
	size_t slot = offset / INSTRUCTION_SIZE, line = slot_map_first(&linear->slot_map, slot);
	struct flight flight = { 0 };
	if (offset % INSTRUCTION_SIZE)
		return error_new(ERR_UNSAFE, "that is inside an instruction");
	if (slot + 1 >= linear->slot_map.slot_count)
		return error_new(ERR_UNSAFE, "it is padding that the debugger overwrites");
	if (slot_map_first(&linear->slot_map, slot + 1) != line + 1)
		return error_new(ERR_UNSAFE, "a patch has inserted or deleted lines there");
	/* BSSY cannot be moved as far as a trampoline, and changes nothing that a probe sees. */
	if (shape_is(listing->lines[line].instruction.shape, "BSSY") &&
	    !listing->lines[line + 1].label)
		return stage_judge(stage, recipe, hook_registers, offset + INSTRUCTION_SIZE, false,
				   ret);
	const char *reason = why_immovable(stage, line);
	if (reason)
		return error_new(ERR_UNSAFE, "%s", reason);
	*ret = (struct footing){ line, !line && stage->revision.elf.is_kernel, after };
	if (!stage->has_stack && (!ret->at_entry || hook_registers))
		return error_new(ERR_UNSAFE, "the code keeps no plain stack pointer in R1, so "
					     "registers cannot be saved");
	if (!ret->at_entry)
		find_flight(stage, ret, &flight);
	uint32_t registers = stage_registers(stage, offset);
	if (hook_registers > registers)
		return error_new(ERR_UNSAFE,
				 "the hook needs %u registers, and threads have only %u there",
				 hook_registers, registers);
	TRY(check_terms(recipe, MAX(registers, stage->budget.used[line + after]), &flight));
	spare_surface_stores(listing, line + after, &flight);
	return borrow(registers, &flight, hook_registers,
		      shape_is(listing->lines[line].instruction.shape, "EXIT"), ret);
}
