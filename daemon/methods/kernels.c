/* kernel.list. */
#include "linker/pointers.h"
#include "methods/handlers.h"

static json_t *describe_redirect(const struct program *program, struct function *function)
{
	struct function *new = catalog_follow(&program->catalog, function);
	const struct patch *patch = patch_list_redirecting(&program->patches, new);
	return patch ? json_pack("{si so so sI si}", "patch", patch->id, "name",
				 json_printable(function_demangled(new)), "address",
				 json_address(new->elf.address), "size", (json_int_t) new->elf.size,
				 "registers", new->elf.registers)
		     : NULL;
}

static json_t *describe_kernel(const struct program *program, struct function *function)
{
	const struct cubin_function *elf = &function->elf;
	autofree char *bare = bare_name(function_demangled(function));
	bool loaded = function->loaded;
	return json_pack(
		"{so so so so? sI si so si sb sb so? so?}", "name",
		json_printable(function_demangled(function)), "mangled", json_printable(elf->name),
		"short", json_printable(bare), "address",
		loaded ? json_address(elf->address) : NULL, "size", (json_int_t)elf->size,
		"registers", elf->registers, "arch", json_sprintf("sm_%u", function->module->arch),
		"device", function->module->info.device, "loaded", loaded, "patched",
		program_has_patched(program, function), "launches",
		program->catalog.counts_launches ? json_integer((json_int_t)function->launches)
						 : NULL,
		"redirect", describe_redirect(program, function));
}

/* `copy` is NULL for a function with a section of its own. */
static void add_function(json_t *list, const struct call *call, struct function *home,
			 const struct cubin_callee *copy)
{
	const char *pattern = param_string(call, "pattern");
	struct function named = { { copy ? copy->name : home->elf.name } };
	uint64_t offset = copy ? copy->offset : 0;
	uint64_t pointer = copy ? callee_pointer(home->module->arch, &home->elf, home->loaded, copy)
				: home->elf.address;
	const struct patch *patch =
		home->loaded ? patch_list_replacing(&call->target->program.patches, home, offset)
			     : NULL;
	if (!is_literal(named.elf.name) && (!pattern || function_matches(&named, pattern)))
		json_array_append_new(
			list,
			json_pack("{so so so? so? so? so?}", "name",
				  json_printable(function_demangled(&named)), "mangled",
				  json_printable(named.elf.name), "kernel",
				  copy ? json_printable(function_demangled(home)) : NULL, "address",
				  home->loaded ? json_address(home->elf.address + offset) : NULL,
				  "pointer", pointer ? json_address(pointer) : NULL, "patch",
				  patch ? json_integer(patch->id) : NULL));
	free(named.demangled);
}

static json_t *list_functions(const struct call *call, const struct catalog *catalog)
{
	json_t *list = json_array();
	for (size_t i = 0; i < catalog->function_count; i++) {
		struct function *function = catalog->functions[i];
		if (!function->loaded && param_bool(call, "loaded"))
			continue;
		if (!function->elf.is_kernel)
			add_function(list, call, function, NULL);
		for (size_t c = 0; c < function->elf.callee_count; c++)
			add_function(list, call, function, &function->elf.callees[c]);
	}
	return list;
}

struct error *handle_kernels(struct call *call)
{
	struct program *program;
	const char *pattern = param_string(call, "pattern");
	TRY(call_begin(call, &program));
	TRY(program_verify(program));
	/* Demangling a large program's names takes long, and needs no debugger. */
	call_end(call);
	json_t *list = json_array();
	for (size_t i = 0; i < program->catalog.function_count; i++) {
		struct function *function = program->catalog.functions[i];
		if (function->elf.is_kernel && (function->loaded || !param_bool(call, "loaded")) &&
		    (!pattern || function_matches(function, pattern)))
			json_array_append_new(list, describe_kernel(program, function));
	}
	call->result = json_pack(
		"{so so?}", "kernels", list, "functions",
		param_bool(call, "functions") ? list_functions(call, &program->catalog) : NULL);
	return NULL;
}
