#include "prober/hook.h"

#include "base/child.h"
#include "base/file.h"
#include "compiler/ptx.h"
#include "cubin/encode.h"
#include "editor/context.h"
#include "editor/usage.h"
#include "linker/banks.h"
#include "prober/renumber.h"

#define WRAPPER "cudalive_hook"
#define NAME_CHARACTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_:<>, "

enum { FRAME_ALIGNMENT = 16 };

struct error *hook_read(struct build *build, const char *path)
{
	CLEANUP(bytes_free) struct bytes header = { 0 };
	autofree char *header_path = NULL;
	TRY(build_read(build, path));
	if (build->kind != BUILD_SOURCE)
		return error_new(ERR_BAD_FORMAT,
				 "a hook is compiled for the kernel that it goes into; give its "
				 "CUDA C++ source, not %s",
				 path);
	TRY(own_file_find("hook.cuh", &header_path));
	TRY(file_read(header_path, SIZE_MAX, &header));
	append_text(&build->flags.preamble,
		    "#define CUDALIVE_VALUES %d\n#line 1 \"hook.cuh\"\n%s\n", HOOK_VALUES,
		    (char *)header.data);
	return NULL;
}

/* Whether the hook or a device function names dynamic shared memory. The file's kernels may. */
static bool names_dynamic_shared(const char *text)
{
	CLEANUP(ptx_free) struct ptx ptx = ptx_parse(text);
	for (const struct ptx_item *item = ptx.items; item < ptx.items + ptx.count; item++) {
		if (item->kind != PTX_VARIABLE ||
		    !memmem(item->text, (size_t)item->head, ".shared", strlen(".shared")) ||
		    strcmp(item->name, "cudalive_shared") == 0)
			continue;
		for (const struct ptx_item *user = ptx.items; user < ptx.items + ptx.count;
		     user++) {
			bool reached =
				user->kind == PTX_FUNCTION || strcmp(user->name, WRAPPER) == 0;
			for (const char *at = user->text; reached && at < user->text + user->length;
			     at += ptx_token(at))
				if (ptx_token_is(at, item->name))
					return true;
		}
	}
	return false;
}

static struct error *check(const struct hook *hook, const struct needs *needs,
			   const struct stage *stage, uint32_t registers)
{
	const struct object *object = &hook->product->object;
	const char *kernel = function_demangled(stage->function);
	CLEANUP(reach_free) struct reach reach = reach_of(object, hook->section);
	if (needs->shared || names_dynamic_shared(hook->product->ptx))
		return error_new(ERR_INCOMPATIBLE, "the hook declares shared memory of its own, "
						   "which no launch provides; use the block's, "
						   "through hit.shared and hit.shared_size");
	if (reach_next_service(object, &reach, &(size_t){ 0 }))
		return error_new(ERR_INCOMPATIBLE,
				 "a hook cannot call printf, assert, malloc or free, which would "
				 "change the kernel's "
				 "registers; send values to cudaliv trace with hit.record(...)");
	if (needs->barriers > stage->needs.barriers)
		return needs_unmet(kernel, "barriers", needs->barriers, stage->needs.barriers,
				   "leave __syncthreads out of the hook");
	if (hook->registers > registers)
		return needs_unmet(kernel, "registers", needs->registers,
				   registers + RESERVED_REGISTERS,
				   "simplify the hook, use --print, or restart the program with "
				   "headroom (docs/replace.md)");
	return NULL;
}

struct error *hook_compile(struct build *build, const char *name, const struct stage *stage,
			   uint32_t registers, const struct recipe *recipe, struct hook *ret)
{
	const struct module *module = stage->function->module;
	if (!*name || name[strspn(name, NAME_CHARACTERS)])
		return error_new(ERR_INVALID_PARAMS,
				 "'%s' is no function's name; write it as in hook.cu:on_hit", name);
	if (!stage->function->elf.is_kernel)
		return error_new(ERR_INCOMPATIBLE,
				 "%s is a device function, whose callers' parameters differ; put "
				 "the hook into a kernel, or use --print",
				 function_demangled(stage->function));
	autofree char *wrapper =
		xasprintf("#line 1 \"the call of the hook\"\n"
			  "extern \"C\" __global__ void " WRAPPER
			  "(const __grid_constant__ cudalive::block<%u> p) {\n"
			  "cudalive_call<%zu>([](cudalive_hit &hit) { %s(hit); }, &p, %u, %u); }",
			  stage->needs.parameters_size, recipe->registers.count, name,
			  stage->needs.parameters_size, (unsigned)stage->needs.shared);
	struct variant variant = { module->arch, module->specific,
				   .registers = registers + RESERVED_REGISTERS,
				   .instance = wrapper };
	/* A redirect's launches lack the bank with the program's __constant__ variables. */
	variant.portable = stage->redirect != NULL;
	*ret = (struct hook){ 0 };
	TRY(build_product(build, &variant, &ret->product));
	ret->section = object_section_of(&ret->product->object, WRAPPER);
	CLEANUP(needs_free) struct needs needs = needs_of(&ret->product->object, ret->section);
	ret->registers = MAX(needs.registers, RESERVED_REGISTERS + 1) - RESERVED_REGISTERS;
	ret->stack = needs.stack;
	return check(ret, &needs, stage, registers);
}

static word_t with_guard_of(word_t old, word_t word)
{
	return word_set(word, GUARD_AT, 4, word_get(old, GUARD_AT, 4));
}

/*
 * Removes the hook's prologue, which loads the stack pointer and makes a frame. The probe does
 * both.
 */
static void take_frame(struct hook *hook, const struct listing *listing, word_t *words)
{
	*words = context_nop_for(*words);
	for (size_t i = 1; i < listing->count; i++) {
		const struct instruction *instruction = &listing->lines[i].instruction;
		struct register_run written = usage_of(instruction).written;
		if (written.count && written.first == STACK_POINTER) {
			hook->frame = -(uint32_t)word_get(words[i], IMMEDIATE_AT, 32);
			hook->frame += -hook->frame % FRAME_ALIGNMENT;
			words[i] = context_nop_for(words[i]);
			return;
		}
	}
}

static void embed(struct hook *hook, const struct listing *listing, struct payload *payload,
		  uint64_t at, word_t *words)
{
	take_frame(hook, listing, words);
	for (size_t i = 0; i < listing->count; i++) {
		const struct instruction *instruction = &listing->lines[i].instruction;
		if (strstr(instruction->shape, "SR_PM7"))
			words[i] = with_guard_of(
				words[i],
				(instruction->values->kind == VALUE_UNIFORM ? encode_move_uniform
									    : encode_move)(
					(unsigned)word_get(words[i], OPERANDS_AT, 8), hook->frame));
		if (shape_is(instruction->shape, "PMTRIG"))
			words[i] = context_nop_for(words[i]);
		if (!shape_is(instruction->shape, "EXIT"))
			continue;
		words[i] = with_guard_of(words[i],
					 word_set(encode_jump(payload->arch, 0), CONDITION_AT, 4,
						  word_get(words[i], CONDITION_AT, 4)));
		payload_fix(
			payload,
			(struct fixup){ FIXUP_TARGET, at + i * sizeof *words, { PLACE_RETURN } });
	}
}

/* Adds the variables that a redirect's new code has introduced to the payload. */
static void take_in_new_variables(const struct stage *stage, struct payload *payload)
{
	const struct binding *binding = patch_redirect(stage->redirect);
	for (const struct variable *variable = binding->variables;
	     variable < binding->variables + binding->variable_count; variable++)
		*APPEND(payload->new_variables, payload->new_variable_count) =
			(struct new_variable){ xstrdup(variable->name),
					       variable->size,
					       stage->home.module->info.id,
					       { PLACE_ADDRESS, variable->address } };
}

struct error *hook_link(struct hook *hook, const struct stage *stage, struct payload *payload,
			struct words *warnings)
{
	const struct object *object = &hook->product->object;
	CLEANUP(unit_free)
	struct unit unit = { payload, &stage->resident_module, object, stage->function, warnings };
	CLEANUP(listing_free) struct listing listing = { 0 };
	if (stage->redirect) {
		unit.resident_module = &stage->home;
		unit.is_abroad = true;
		take_in_new_variables(stage, payload);
	}
	TRY(unit_open(&unit, hook->section));
	TRY(banks_bind(&unit));
	if (unit.reach.count > 1 || payload->services.count ||
	    reach_has_opcode(object, &unit.reach, OPCODE_CALL_THROUGH_OFFSET))
		return error_new(
			ERR_INCOMPATIBLE,
			"a hook cannot use function pointers; call the functions by their names");
	uint64_t at = unit.sections[hook->section], size = object->sections[hook->section].size;
	autofree word_t *words = xmemdup(payload->content.data + at, size);
	TRY(listing_make(payload->arch, payload->content.data + at, size, &listing));
	TRY(renumber(&stage->revision.old, &listing, unit.window ? (int)unit.handle : -1, words,
		     &hook->convergence));
	embed(hook, &listing, payload, at, words);
	memcpy(payload->content.data + at, words, size);
	hook->entrance = unit_add_entrance(&unit, at, 0);
	return NULL;
}
