#include "engine/plan.h"

#include <inttypes.h>

#include "cubin/encode.h"
#include "engine/gate.h"

void plan_free(struct plan *plan)
{
	free(plan->writes);
	free(plan->owners);
	free(plan->keep_out);
	free(plan->arena_writes);
	free(plan->gates);
}

static bool changes(const struct function_copy *copy, uint64_t offset, uint64_t size)
{
	return memcmp(copy->resident + offset, copy->wanted + offset, size) != 0;
}

/* Fails if the draft changes an instruction of a temporary patch, which could then not be reverted.
 */
static struct error *temporaries_check(const struct draft *draft)
{
	const struct patch_list *list = &draft->program->patches;
	for (const struct patch *patch = list->items;
	     list->timers && patch < list->items + list->count; patch++)
		for (struct range *range = NULL; patch->temporary &&
						 patch_state(patch) == PATCH_APPLIED &&
						 patch_next_range(patch, &range);)
			for (size_t i = 0; i < draft->copy_count; i++)
				if (range_is_in(range, draft->copies[i]->function) &&
				    (patch->relies_on_code && !draft->is_probe_set
					     ? changes(draft->copies[i], 0,
						       draft->copies[i]->function->elf.size)
					     : changes(draft->copies[i], range->offset,
						       range->size)))
					return error_new(
						ERR_BUSY,
						"cudaliv time, compare, nan or catch is using this "
						"code of %s, as patch %u; wait for its end, or "
						"interrupt it",
						function_demangled(draft->copies[i]->function),
						patch->id);
	return NULL;
}

static bool contains_call(const uint8_t *code, uint64_t start, uint64_t end)
{
	/* The low nine bits are 0x143 in an absolute call and 0x144 in a relative one. */
	for (uint64_t at = start; at < end; at += INSTRUCTION_SIZE)
		if ((code[at] == 0x43 || code[at] == 0x44) && code[at + 1] & 1)
			return true;
	return false;
}

/*
 * Adds to plan->keep_out the annexes and probes that may be entered between two offsets. Returns
 * true if any of them contains a call.
 */
static bool keep_out_of_annexes(struct plan *plan, const struct patch_list *patches,
				const struct function *function, uint64_t first, uint64_t end)
{
	bool calls = false;
	for (size_t i = 0; patches->elaborate && i < patches->count; i++) {
		const struct annex *annex = NULL;
		bool between = false;
		for (struct range *range = NULL; patch_next_range(&patches->items[i], &range);) {
			if (!range_is_in(range, function))
				continue;
			between |= range->offset < end && first < range->offset + range->size;
			calls |= between && patches->items[i].probe &&
				 contains_call(range->before, 0, range->size);
			if (range->annex.content.size)
				annex = &range->annex;
		}
		if (between && patches->items[i].probe)
			*APPEND(plan->keep_out, plan->keep_out_count) =
				patch_allocation(&patches->items[i]);
		if (!annex || !between)
			continue;
		*APPEND(plan->keep_out, plan->keep_out_count) =
			(struct span){ annex->address, annex->address + annex->content.size };
		calls |= contains_call(annex->content.data, 0,
				       annex->content.size / INSTRUCTION_SIZE * INSTRUCTION_SIZE);
	}
	return calls;
}

/*
 * Lists the spans in which no thread may be during the write. A thread on the first changed
 * instruction has run none of the changed ones, and a thread past the last has run all. A thread in
 * a called function or an annex may also be between the first and the last.
 */
static void keep_out_of(struct plan *plan, const struct patch_list *patches,
			const struct function_copy *copy, uint64_t first, uint64_t end)
{
	const struct function *function = copy->function;
	uint64_t base = function->elf.address;
	if (end - first <= INSTRUCTION_SIZE)
		return;
	*APPEND(plan->keep_out, plan->keep_out_count) =
		(struct span){ base + first + INSTRUCTION_SIZE, base + end };
	if (!keep_out_of_annexes(plan, patches, function, first, end) &&
	    !contains_call(copy->resident, first, end - INSTRUCTION_SIZE))
		return;
	*APPEND(plan->keep_out, plan->keep_out_count) =
		(struct span){ base + function->elf.callee_offset, base + function->elf.size };
	for (size_t i = 0; i < function->module->function_count; i++) {
		const struct function *callee = &function->module->functions[i];
		if (callee->loaded && !callee->elf.is_kernel)
			*APPEND(plan->keep_out, plan->keep_out_count) =
				(struct span){ callee->elf.address,
					       callee->elf.address + callee->elf.size };
	}
}

/*
 * Whether a replacement has an entry jump at this offset. A replacement is on the patch list from
 * before its entry jumps are written until after they are gone.
 */
static bool is_entry_jump(const struct patch_list *patches, const struct function *function,
			  uint64_t at)
{
	const struct cubin_callee *callee = cubin_callee_at(&function->elf, at);
	if (!patches->elaborate || at != (callee ? callee->offset : 0))
		return false;
	for (const struct patch *patch = patches->items; patch < patches->items + patches->count;
	     patch++)
		for (struct range *range = NULL;
		     patch->replacement && patch_next_range(patch, &range);)
			if (range_is_in(range, function) && range->offset == at)
				return true;
	return false;
}

static struct error *plan_function_copy(struct plan *plan, const struct function_copy *copy,
					const struct program *program)
{
	struct code_unit unit = function_unit(copy->function);
	uint64_t first = 0, last = 0, end = 0;
	for (uint64_t at = 0; at < unit.size; at += INSTRUCTION_SIZE) {
		if (!memcmp(copy->resident + at, copy->wanted + at, INSTRUCTION_SIZE))
			continue;
		if (at >= unit.size - program->backend->reserved_tail)
			return error_new(
				ERR_OUT_OF_RANGE,
				"the last instruction of %s, at %#" PRIx64
				", is padding that the debugger overwrites; leave it as it is",
				function_demangled(copy->function), at);
		/*
		 * An entry jump, or the jump to a probe, is a complete change in one instruction,
		 * so it needs no keep-out span.
		 */
		if (!is_entry_jump(&program->patches, copy->function, at) &&
		    !patch_list_probing(&program->patches, copy->function, at)) {
			first = last ? first : at;
			last = at + INSTRUCTION_SIZE;
		}
		if (!end || end != at) {
			*APPEND(plan->writes, plan->write_count) =
				(struct code_write){ unit, at, 0, copy->resident + at,
						     copy->wanted + at };
			*APPEND(plan->owners, plan->owner_count) = copy;
		}
		plan->writes[plan->write_count - 1].size += INSTRUCTION_SIZE;
		plan->instructions++;
		end = at + INSTRUCTION_SIZE;
	}
	keep_out_of(plan, &program->patches, copy, first, last);
	if (copy->annex && end)
		*APPEND(plan->arena_writes, plan->arena_write_count) =
			(struct arena_write){ copy->allocation.arena, copy->allocation.address,
					      copy->allocation.size, copy->annex };
	return NULL;
}

struct error *plan_make(const struct draft *draft, struct plan *plan)
{
	for (size_t i = 0; i < draft->copy_count; i++)
		TRY(plan_function_copy(plan, draft->copies[i], draft->program));
	if (draft->content)
		*APPEND(plan->arena_writes, plan->arena_write_count) =
			(struct arena_write){ draft->allocation.arena, draft->allocation.address,
					      draft->allocation.size, draft->content };
	return NULL;
}

static bool is_entry(const struct plan *plan, size_t write)
{
	return plan->owners[write]->function->elf.is_kernel && !plan->writes[write].offset &&
	       plan->writes[write].size == INSTRUCTION_SIZE;
}

/* A thread in a function that loops back to its first instruction would take the entry jump midway.
 */
static void keep_out_of_loop(struct plan *plan, const struct function_copy *copy,
			     uint64_t entry_jump)
{
	const struct function *function = copy->function;
	const struct cubin_callee *callee = cubin_callee_at(&function->elf, entry_jump);
	uint64_t end = callee ? callee->offset + callee->size : function->elf.size;
	for (uint64_t at = entry_jump; at < end; at += INSTRUCTION_SIZE) {
		word_t word = word_load(copy->resident + at);
		if (word_opcode(word) == OPCODE_BRANCH &&
		    at + INSTRUCTION_SIZE + (uint64_t)word_target(function->module->arch, word) ==
			    entry_jump)
			*APPEND(plan->keep_out, plan->keep_out_count) =
				(struct span){ function->elf.address + entry_jump,
					       function->elf.address + end };
	}
}

static struct error *plan_gates(struct plan *plan, struct draft *draft)
{
	struct program *program = draft->program;
	autofree struct allocation *taken = NULL;
	size_t taken_count = 0;
	*APPEND(taken, taken_count) = draft->allocation;
	for (size_t i = 0; i < draft->copy_count; i++)
		if (draft->copies[i]->annex)
			*APPEND(taken, taken_count) = draft->copies[i]->allocation;
	for (size_t i = 0; i < draft->gated_count; i++) {
		struct function *kernel = catalog_at(&program->catalog, draft->gated[i]);
		struct allocation allocation = { .size = GATE_SIZE };
		struct function_copy *copy;
		if (!kernel || !kernel->elf.is_kernel)
			continue;
		TRY(draft_function_copy(draft, kernel, &copy));
		if (!allocation_search(program, kernel->module->info.device, taken, taken_count,
				       &allocation))
			return error_new(ERR_LIMIT,
					 "there is no room for the code that waits for a launch "
					 "boundary; revert another patch, or pass --now");
		*APPEND(taken, taken_count) = allocation;
		struct gate *gate = APPEND(plan->gates, plan->gate_count);
		TRY(gate_make(kernel, copy->resident, &allocation, gate));
		/* A running launch can only see a change that lies beyond the entry. */
		gate->may_last = !memcmp(copy->resident, copy->wanted, INSTRUCTION_SIZE);
	}
	return NULL;
}

static struct error *name_obstacle(struct error *err, const struct catalog *catalog,
				   uint64_t address)
{
	struct function *function = err && address ? catalog_at(catalog, address) : NULL;
	if (!function)
		return err;
	autofree struct error *plain = err;
	return error_new(plain->code,
			 "%s: %s kept running. Raise --timeout. If it never returns, replace a "
			 "__noinline__ function that it calls, which works best with -rdc; --now "
			 "changes only its later launches",
			 plain->message, function_demangled(function));
}

static struct error *commit_function_copies(const struct draft *draft, struct commit commit,
					    struct commit_result *result)
{
	struct backend *backend = draft->program->backend;
	autofree struct code_write *wholes = NULL;
	for (size_t i = 0; i < draft->copy_count; i++) {
		const struct function_copy *copy = draft->copies[i];
		struct code_unit unit = function_unit(copy->function);
		if (copy->is_assumed)
			*APPEND(wholes, commit.whole_count) =
				(struct code_write){ unit, 0, unit.size - backend->reserved_tail,
						     copy->resident, copy->wanted };
	}
	commit.wholes = wholes;
	*result = (struct commit_result){ 0 };
	struct error *err = backend->ops->commit(backend, &commit, result);
	for (size_t i = 0; i < draft->copy_count; i++) {
		struct function *function = draft->copies[i]->function;
		free(function->known);
		function->known =
			err ? NULL : xmemdup(draft->copies[i]->wanted, function->elf.size);
	}
	return err;
}

struct error *plan_commit(struct plan *plan, struct draft *draft,
			  const struct change_options *options, struct commit_result *result)
{
	bool drain = false;
	TRY(temporaries_check(draft));
	if (options->now)
		plan->keep_out_count = 0;
	for (size_t i = 0; draft->gated_count && i < plan->write_count; i++) {
		drain |= !is_entry(plan, i);
		if (!is_entry(plan, i) &&
		    is_entry_jump(&draft->program->patches, plan->owners[i]->function,
				  plan->writes[i].offset))
			keep_out_of_loop(plan, plan->owners[i], plan->writes[i].offset);
	}
	if (!options->now)
		TRY(plan_gates(plan, draft));
	/*
	 * Keep out of the arena writes even with options->now: a warp may still be in the code that
	 * a reverted patch has left there.
	 */
	for (size_t i = 0; i < plan->arena_write_count; i++) {
		const struct arena_write *write = &plan->arena_writes[i];
		*APPEND(plan->keep_out, plan->keep_out_count) =
			(struct span){ write->address, write->address + write->size };
	}
	struct commit commit = {
		.writes = plan->writes,
		.write_count = plan->write_count,
		.keep_out = plan->keep_out,
		.keep_out_count = plan->keep_out_count,
		.timeout_ms = options->timeout_ms,
		.unsuspended = options->no_flush && !plan->arena_write_count &&
			       (options->now || plan->instructions <= 1),
		.arena_writes = plan->arena_writes,
		.arena_write_count = plan->arena_write_count,
		.gates = plan->gates,
		.gate_count = plan->gate_count,
		.drain = drain,
	};
	struct error *err = commit_function_copies(draft, commit, result);
	if (!err || error_exit_status(err->code) == EXIT_STATE_UNKNOWN)
		draft_count_changes(draft);
	return name_obstacle(err, &draft->program->catalog, result->obstacle);
}

void draft_count_changes(const struct draft *draft)
{
	for (size_t i = 0; draft->program->patches.timers && i < draft->redirected_count; i++) {
		struct function *kernel =
			catalog_at(&draft->program->catalog, draft->redirected[i]);
		if (kernel)
			kernel->changes++;
	}
	for (size_t i = 0; draft->program->patches.timers && i < draft->copy_count; i++) {
		struct function *function = draft->copies[i]->function;
		if (changes(draft->copies[i], 0, function->elf.size))
			++*(function->elf.is_kernel ? &function->changes
						    : &function->module->changes);
	}
}
