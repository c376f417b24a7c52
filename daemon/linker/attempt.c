#include "linker/attempt.h"

#include "cubin/encode.h"
#include "linker/banks.h"
#include "linker/launch_kind.h"
#include "linker/services.h"

struct unit attempt_unit(struct attempt *attempt, const struct function *kernel)
{
	struct project *project = attempt->project;
	return (struct unit){
		attempt->job->payload,
		attempt->resident_module,
		&attempt->product->object,
		kernel,
		&project->warnings,
		origin_of(&attempt->resident_module->origins, attempt->subject->name)
	};
}

/* A function pointer is an address with -rdc, and a position in a table without -rdc. */
static struct error *check_pointer_kind(const struct unit *unit)
{
	bool separate = unit->resident_module->module->separate;
	bool by_table = reach_has_opcode(unit->object, &unit->reach, OPCODE_CALL_THROUGH_OFFSET);
	bool by_address = !object_section(unit->object, ".nv.constant4", 0) &&
			  reach_has_opcode(unit->object, &unit->reach, OPCODE_CALL_THROUGH_ADDRESS);
	if (separate ? !by_table : !by_address)
		return NULL;
	return error_new(ERR_INCOMPATIBLE,
			 "the new code calls through a pointer, and is compiled %s -rdc while the "
			 "program is not; %s",
			 separate ? "without" : "with",
			 unit->kernel ? "give its source" : "replace the kernels that call it");
}

static struct error *add_borrowed(const struct unit *unit, uint32_t section, struct needs *needs)
{
	const struct object *compiled = &unit->resident_module->compiled;
	CLEANUP(needs_free) struct needs theirs = needs_of(compiled, section);
	CLEANUP(reach_free) struct reach reach = reach_of(compiled, section);
	CLEANUP(reach_free)
	struct reach resident =
		reach_of(compiled,
			 unit->kernel ? resident_module_section(unit->resident_module, unit->kernel)
				      : section);
	needs->registers = MAX(needs->registers, theirs.registers);
	needs->barriers = MAX(needs->barriers, theirs.barriers);
	needs->features |= theirs.features;
	needs->stack += theirs.stack;
	if (!reach_may_read_bank(compiled, &reach, TABLES) ||
	    (unit->kernel && reach_has(&resident, section)))
		return NULL;
	return error_new(ERR_INCOMPATIBLE,
			 "the new code calls the program's %s, whose jump tables only its own "
			 "callers have; define it in the file",
			 compiled->sections[section].name + strlen(".text."));
}

struct error *attempt_bind(struct attempt *attempt, struct unit *unit, uint32_t section,
			   struct needs *needs)
{
	struct job *job = attempt->job;
	struct error *err = unit_open(unit, section);
	if (!err)
		err = banks_bind(unit);
	attempt->next_variant.portable |= unit->unportable;
	TRY(err);
	TRY(check_pointer_kind(unit));
	for (size_t i = 0; i < unit->borrowed_count; i++)
		TRY(add_borrowed(unit, unit->borrowed[i], needs));
	for (size_t i = 0; i < unit->new_variable_count; i++)
		*APPEND(job->new_variables, job->new_variable_count) = unit->new_variables[i];
	for (size_t i = 0; i < unit->reach.count; i++)
		job->size += unit->object->sections[unit->reach.sections[i]].size;
	return NULL;
}

/* Returns a service that the new code calls and the resident kernel does not, or NULL. */
static const char *new_service(const struct attempt *attempt, const struct function *kernel,
			       uint32_t section)
{
	const struct object *new = &attempt->product->object,
			    *old = &attempt->resident_module->compiled;
	CLEANUP(reach_free) struct reach ours = reach_of(new, section);
	CLEANUP(reach_free)
	struct reach theirs =
		reach_of(old, resident_module_section(attempt->resident_module, kernel));
	const char *name;
	for (size_t symbol = 0; (name = reach_next_service(new, &ours, &symbol));)
		if (!reach_calls(old, &theirs, name))
			break;
	return name;
}

bool attempt_needs_lower_stack(const struct attempt *attempt, uint32_t section)
{
	const struct object *new = &attempt->product->object,
			    *old = &attempt->resident_module->compiled;
	CLEANUP(reach_free) struct reach reach = reach_of(new, section);
	for (size_t i = 0; i < old->symbol_count; i++)
		if (is_service(old->symbols[i].name))
			return false;
	return reach_next_service(new, &reach, &(size_t){ 0 });
}

/*
 * Only code from source gets the check of dynamic shared memory. Triton's kernels are checked
 * against a real launch instead.
 */
static struct error *check_launch_kind(const struct attempt *attempt, uint32_t section,
				       const struct needs *needs, struct function *kernel)
{
	struct code_of new = { &attempt->product->object, section },
		       resident = { &attempt->resident_module->compiled,
				    resident_module_section(attempt->resident_module, kernel) };
	if (!attempt->project->settings.doubts_launches)
		return NULL;
	TRY(launch_kind_check(new, resident, function_demangled(kernel)));
	return attempt->from_source && !needs->shared &&
			       !(needs->features & 1U << FEATURE_RESERVED_SHARED)
		       ? launch_kind_check_shared(new, resident, function_demangled(kernel))
		       : NULL;
}

struct error *attempt_fit(struct attempt *attempt, uint32_t section, const struct needs *new,
			  const struct needs *resident, struct function *kernel)
{
	struct job *job = attempt->job;
	uint32_t provided = needs_registers_provided(resident);
	const char *service = new_service(attempt, kernel, section);
	uint64_t stack =
		new->stack + (attempt_needs_lower_stack(attempt, section) ? SERVICE_STACK : 0);
	job->registers = MAX(job->registers, new->registers);
	job->registers_provided = MIN(job->registers_provided, provided);
	if (new->registers > provided)
		attempt->next_variant.registers = job->registers_provided;
	TRY(needs_check(new, resident, function_demangled(kernel)));
	TRY(check_launch_kind(attempt, section, new, kernel));
	autofree char *what = service ? xasprintf("registers to call %s", service) : NULL;
	if (service && provided < SERVICE_REGISTERS)
		return needs_unmet(function_demangled(kernel), what, SERVICE_REGISTERS, provided,
				   "restart the program with the new code or with headroom "
				   "(docs/strategies.md)");
	if (stack > resident->stack && stack > job->stack) {
		job->stack = stack;
		job->stack_provided = resident->stack;
	}
	return NULL;
}

void attempt_add_entry_jump(struct attempt *attempt, struct function *function, uint64_t offset,
			    uint64_t destination)
{
	struct substitution *substitution = &attempt->job->substitution;
	*APPEND(substitution->entry_jumps, substitution->entry_jump_count) =
		(struct entry_jump){ site_of(function), offset, destination };
}

void attempt_add_kernel(struct attempt *attempt, const struct function *kernel)
{
	struct substitution *item = &attempt->job->substitution;
	*APPEND(item->kernels, item->kernel_count) = kernel->elf.address;
}

bool attempt_reaches(const struct attempt *attempt, const struct function *kernel)
{
	const struct patch *patch =
		patch_list_replacing(&attempt->project->snapshot.patches, kernel, 0);
	return kernel->loaded && cubin_callee_named(&kernel->elf, attempt->subject->name) &&
	       (!patch || !strcmp(patch->replacement->name, attempt->subject->name));
}
