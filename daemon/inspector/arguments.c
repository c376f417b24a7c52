#include "inspector/arguments.h"

#include "backend/hooks.h"
#include "base/words.h"
#include "engine/names.h"
#include "inspector/launch_shape.h"
#include "linker/launch_kind.h"
#include "linker/needs.h"
#include "wire/capture.h"

void arguments_free(struct arguments *arguments)
{
	for (size_t i = 0; i < arguments->count; i++)
		free(arguments->items[i].declared);
	free(arguments->items);
	free(arguments->bytes);
}

static void split_signature(const char *name, struct words *types)
{
	size_t end = strlen(name), start = cut_brackets(name, end, '(', ')') + 1;
	int depth = 0;
	for (size_t at = start; at < end; at++) {
		depth += (strchr("(<[{", name[at]) != NULL) - (strchr(")>]}", name[at]) != NULL);
		if ((name[at] == ',' && !depth) || at == end - 1) {
			words_add(types, "%.*s", (int)(at - start), name + start);
			start = at + 2;
		}
	}
}

uint64_t argument_value(const struct arguments *arguments, const struct argument *argument)
{
	uint64_t value = 0;
	memcpy(&value, arguments->bytes + argument->offset, MIN(argument->size, sizeof value));
	return value;
}

static bool looks_real(uint64_t value, uint32_t size)
{
	enum { LIKELY_EXPONENT = 40 };
	int exponent =
		size == 4 ? (int)(value >> 23 & 0xff) - 127 : (int)(value >> 52 & 0x7ff) - 1023;
	return size >= 4 && abs(exponent) < LIKELY_EXPONENT;
}

/* Chooses the argument's type. Returns whether the argument is to be checked as a pointer. */
static bool choose_type(struct argument *argument, uint64_t value)
{
	const char *declared = argument->declared;
	bool pointer =
		argument->size == sizeof value && (declared ? declared[strlen(declared) - 1] == '*'
							    : !value || may_be_address(value));
	if (pointer)
		argument->type = datatype_of(KIND_HEX, sizeof value);
	else if (declared)
		free(datatype_find(declared, &argument->type));
	else
		argument->type =
			datatype_of(looks_real(value, argument->size) ? KIND_REAL : KIND_SIGNED,
				    argument->size);
	if (argument->type && argument->type->size != argument->size)
		argument->type = NULL;
	return pointer;
}

/*
 * For a launch that a hook has caught, only the agent is asked: the check is not worth taking the
 * debugger.
 */
static struct error *check_pointer(struct arguments *arguments, struct live *live, uint64_t address,
				   enum pointer_state *ret)
{
	uint8_t byte;
	*ret = address ? POINTER_UNCHECKED : POINTER_NULL;
	if (!address || arguments->is_unchecked)
		return NULL;
	autofree struct error *err =
		arguments->is_from_hook
			? hooks_check_pointer(live, address)
			: look_at_memory(live, &(struct access){ SPACE_GLOBAL, address, 1 }, &byte);
	if (!err || err->code == ERR_OUT_OF_RANGE)
		*ret = err ? POINTER_UNMAPPED : POINTER_MAPPED;
	else if (err->code == ERR_NO_FAST_ROUTE ||
		 (err->code == ERR_FAULTED && arguments->is_from_hook))
		arguments->is_unchecked = true;
	else
		return TAKE(err);
	return NULL;
}

static struct error *add_members(struct arguments *arguments, struct live *live,
				 struct argument whole)
{
	struct argument member = { whole.index, whole.offset + -whole.offset % sizeof(uint64_t),
				   sizeof(uint64_t), true,
				   .type = datatype_of(KIND_HEX, sizeof(uint64_t)) };
	for (; member.offset + member.size <= whole.offset + whole.size;
	     member.offset += member.size) {
		member.pointer = NO_POINTER;
		if (may_be_address(argument_value(arguments, &member)))
			TRY(check_pointer(arguments, live, argument_value(arguments, &member),
					  &member.pointer));
		if (member.pointer == POINTER_MAPPED)
			*APPEND(arguments->items, arguments->count) = member;
	}
	return NULL;
}

static struct error *describe(struct arguments *arguments, struct live *live,
			      const struct needs *needs, const char *name)
{
	CLEANUP(words_free) struct words types = { 0 };
	split_signature(name, &types);
	for (uint32_t i = 0; i < needs->parameter_count; i++) {
		struct argument *argument = APPEND(arguments->items, arguments->count);
		*argument = (struct argument){ i, needs->layout[i].offset, needs->layout[i].size };
		if (types.count == needs->parameter_count && *types.items[i])
			argument->declared = xstrdup(types.items[i]);
		uint64_t value = argument_value(arguments, argument);
		if (choose_type(argument, value))
			TRY(check_pointer(arguments, live, value, &argument->pointer));
		if (!argument->type)
			TRY(add_members(arguments, live, *argument));
	}
	for (struct argument *item = arguments->items; item < arguments->items + arguments->count;
	     item++)
		for (const struct argument *other = item; other-- > arguments->items;)
			if (item->pointer && item->pointer != POINTER_NULL && other->pointer &&
			    argument_value(arguments, item) == argument_value(arguments, other))
				item->twin = other;
	return NULL;
}

/* A kernel as it was compiled. */
struct compiled {
	struct object object;
	uint32_t section;
	struct needs needs;
};

static void compiled_free(struct compiled *compiled)
{
	needs_free(&compiled->needs);
	object_free(&compiled->object);
}

static struct error *compiled_open(struct program *program, struct function *kernel,
				   struct compiled *ret)
{
	struct bytes image = { 0 };
	TRY(program_copy_image(program, kernel->module, &image));
	TRY(object_open(&image, &ret->object));
	ret->section = object_section_of(&ret->object, kernel->elf.name);
	ret->needs = needs_of(&ret->object, ret->section);
	return NULL;
}

static struct error *wait_unlocked(void *lock, double duration_ms)
{
	lock_release(lock);
	sleep_ms(duration_ms);
	return lock_acquire(lock);
}

static struct triple triple_at(const uint32_t *sizes)
{
	return (struct triple){ sizes[0], sizes[1], sizes[2] };
}

/*
 * Catches a launch at the agent's hook. It starts another command, and so looks *kernel up again.
 * Leaves *ret as it is if no hook can see a launch.
 */
static struct error *catch_at_hook(struct program_lock *lock, struct live *live,
				   struct function **kernel, uint32_t timeout_ms,
				   struct arguments *ret)
{
	CLEANUP(compiled_free) struct compiled compiled = { 0 };
	autofree struct launch_sample *sample = NULL;
	struct code_unit unit = function_unit(*kernel);
	TRY(compiled_open(lock->program, *kernel, &compiled));
	if (launch_kind_is_by_kernels((struct code_of){ &compiled.object, compiled.section }))
		return NULL;
	TRY(hooks_await_launch(live, &unit, timeout_ms, &(struct idler){ wait_unlocked, lock },
			       &sample));
	TRY(lock_begin(lock));
	*kernel = catalog_at(&lock->program->catalog, unit.address);
	if (!*kernel || (*kernel)->elf.address != unit.address ||
	    (sample && (*kernel)->module->info.serial != unit.module))
		return error_new(ERR_MODULE_GONE, "its module has just been unloaded; try again");
	if (!sample)
		return NULL;
	ret->is_from_hook = true;
	ret->launch = (struct launch_info){ (*kernel)->launches,
					    .ordinal = unit.device,
					    unit.address,
					    triple_at(sample->dimensions + GRID_X),
					    triple_at(sample->dimensions + BLOCK_X),
					    .caught = true };
	ret->bytes = xcalloc(compiled.needs.parameters_size + 1, 1);
	memcpy(ret->bytes, sample->arguments, MIN(sample->size, compiled.needs.parameters_size));
	return describe(ret, live, &compiled.needs, function_demangled(*kernel));
}

/*
 * Under a redirect, the old kernel still runs for launches that miss the rule, or while it is
 * paused.
 */
static struct error *find_running(struct program *program, struct live *live,
				  struct function **kernel, struct arguments *ret)
{
	struct function *new = catalog_follow(&program->catalog, *kernel);
	const struct patch *patch = patch_list_redirecting(&program->patches, new);
	autofree struct warp_state *warps = NULL;
	bool runs_old = false, runs_new = false;
	size_t count;
	if (!patch)
		return NULL;
	TRY(look_at_warps(live, &warps, &count));
	for (size_t i = 0; i < count; i++) {
		runs_old |= warps[i].launch.entry == (*kernel)->elf.address;
		runs_new |= warps[i].launch.entry == new->elf.address;
	}
	if (runs_new || (!runs_old && !patch_redirect(patch)->rule.is_paused)) {
		*kernel = new;
		ret->redirect = patch->id;
	}
	return NULL;
}

static struct error *catch_by_debugger(struct program *program, struct live *live,
				       struct function *kernel, uint32_t timeout_ms,
				       struct arguments *ret)
{
	CLEANUP(compiled_free) struct compiled compiled = { 0 };
	const struct needs *needs = &compiled.needs;
	TRY(find_running(program, live, &kernel, ret));
	TRY(compiled_open(program, kernel, &compiled));
	ret->bytes = xcalloc(needs->parameters_size + 1, 1);
	TRY(launch_read_bank(program, live, kernel,
			     (struct launch_query){ .offset = needs->parameters_at,
						    .size = needs->parameters_size,
						    .timeout_ms = timeout_ms },
			     &ret->launch, ret->bytes));
	return describe(ret, live, needs, function_demangled(kernel));
}

static struct error *catch_launch(struct program_lock *lock, struct live *live,
				  struct function *kernel, uint32_t timeout_ms,
				  struct arguments *ret)
{
	if (hooks_see_launches(live))
		TRY(catch_at_hook(lock, live, &kernel, timeout_ms, ret));
	return ret->is_from_hook ? NULL
				 : catch_by_debugger(lock->program, live, kernel, timeout_ms, ret);
}

struct error *arguments_catch(struct program_lock *lock, struct live *live, const char *kernel,
			      uint32_t timeout_ms, struct arguments *ret)
{
	struct program *program = lock->program;
	struct location at;
	*ret = (struct arguments){ 0 };
	TRY(lock_begin(lock));
	TRY(location_find(&program->catalog, kernel, &at));
	at.function = catalog_origin(&program->catalog, at.function);
	autofree char *name = xstrdup(function_demangled(at.function));
	if (!at.function->elf.is_kernel)
		return error_new(ERR_NO_KERNEL,
				 "%s is a device function, which has no launches; name a kernel "
				 "that calls it",
				 name);
	return error_prefix(catch_launch(lock, live, at.function, timeout_ms, ret), "%s: ", name);
}
