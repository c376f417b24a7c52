/* Saving a module, with its patches, as a cubin. */
#include <sys/stat.h>

#include "base/file.h"
#include "editor/capsule.h"
#include "editor/flatten.h"
#include "editor/fold.h"
#include "methods/handlers.h"

/* The only module with patches, or else the only one. NULL if there is no such module. */
static struct module *obvious_module(const struct program *program)
{
	const struct catalog *catalog = &program->catalog;
	struct module *found = catalog->module_count == 1 && !catalog->modules[0]->is_redirects
				       ? catalog->modules[0]
				       : NULL;
	for (size_t i = 0; i < catalog->function_count; i++) {
		if (!program_has_patched(program, catalog->functions[i]))
			continue;
		if (found && found != catalog->functions[i]->module)
			return NULL;
		found = catalog->functions[i]->module;
	}
	return found;
}

/* Refuses to overwrite anything but a cubin, such as the opened library after a typo. */
static struct error *check_replaceable(const char *path)
{
	struct bytes old = { (uint8_t[CUBIN_START_SIZE]){ 0 }, CUBIN_START_SIZE };
	struct stat kind;
	TRY(check_absolute(path));
	if (stat(path, &kind) || !S_ISREG(kind.st_mode) || !kind.st_size)
		return NULL;
	TRY(file_read_start(path, &old));
	return is_cubin(&old) ? NULL
			      : error_new(ERR_FILE,
					  "%s is not a cubin, so it was not replaced by one; give "
					  "another name",
					  path);
}

static void mark_saved(struct program *program, const struct module *module)
{
	for (struct patch *patch = program->patches.items;
	     patch < program->patches.items + program->patches.count; patch++) {
		bool within = true;
		for (struct range *range = NULL; patch_next_range(patch, &range);) {
			const struct function *function =
				catalog_at(&program->catalog, range->site.address);
			within &= function && function->module == module;
		}
		patch->saved |= within;
	}
}

static struct error *check_savable(const struct program *program, const struct module *module)
{
	for (const struct patch *patch = program->patches.items;
	     patch < program->patches.items + program->patches.count; patch++) {
		if (patch_replaces_in(patch, module) && patch_redirect(patch))
			return error_new(
				ERR_UNSAFE,
				"patch %u is a replacement, which this module's cubin cannot "
				"hold; save its new code by naming that kernel with --kernel, "
				"or keep it with cudaliv export",
				patch->id);
		if (patch_replaces_in(patch, module))
			return error_new(ERR_UNSAFE,
					 "patch %u is a replacement, which a cubin cannot hold; "
					 "compile %s instead, or keep it with cudaliv export",
					 patch->id, patch->replacement->source);
	}
	for (size_t i = 0; i < module->function_count; i++) {
		const struct patch *patch =
			patch_list_probing(&program->patches, &module->functions[i], ANY_OFFSET);
		if (patch)
			return error_new(
				ERR_UNSAFE,
				"patch %u is a probe, which a cubin cannot hold; revert it first",
				patch->id);
	}
	return NULL;
}

static struct error *put_function(struct revision *revision, const struct patch_list *patches,
				  struct bytes *image, json_t *result)
{
	autofree char *name = demangle(revision->elf.name);
	const char *detours;
	TRY(revision_read(revision));
	TRY(error_prefix(flatten_into(revision, patches, image, &detours),
			 "cannot save %s: ", name));
	if (detours)
		add_warning(result,
			    "the lines inserted into %s lie at its end and are reached by "
			    "branches, since %s",
			    name, detours);
	else if (!slot_map_is_plain(&revision->old.slot_map) && cubin_has_lines(image))
		add_warning(result,
			    "the line information of %s does not follow its instructions, which "
			    "have shifted",
			    name);
	return NULL;
}

static struct error *remove_capsule(struct bytes *image, uint32_t arch, json_t *result)
{
	bool removed;
	TRY(capsule_remove(image, &removed));
	if (removed)
		add_warning(
			result,
			"the cubin is for sm_%u alone: the second form of its code, from which a "
			"driver serves related GPUs, lacks the patches and was left out",
			arch);
	return NULL;
}

/*
 * Opens a redirect's new code. The loaded module holds this process's addresses, so the
 * replacement's cubin is saved instead.
 */
static struct error *open_new_code(struct program *program, struct function *function,
				   struct revisions *patched, struct bytes *image, json_t *result)
{
	const struct patch *patch = patch_list_redirecting(&program->patches, function);
	if (!patch)
		return patch_list_check_in_use(&program->patches, function, 0);
	const struct replacement *replacement = patch->replacement;
	autojson json_t *shape = json_shape(&replacement->shape);
	TRY(fold_check(patch));
	TRY(fold_open(program, patch, NULL, patched));
	*image = bytes_copy(replacement->cubin.data, replacement->cubin.size);
	add_warning(result,
		    "the cubin is the one that patch %u has made of %s, and not the program's "
		    "module%s%s",
		    patch->id, replacement->source, shape ? "; its launches take " : "",
		    shape ? json_string_value(shape) : "");
	return NULL;
}

static struct error *open_module(struct program *program, struct module *module,
				 struct revisions *patched, struct bytes *image)
{
	for (size_t i = 0; i < module->function_count; i++)
		if (program_has_patched(program, &module->functions[i]))
			TRY(revision_open(program, &module->functions[i],
					  APPEND(patched->items, patched->count)));
	return program_copy_image(program, module, image);
}

struct error *handle_save(struct call *call)
{
	CLEANUP(revisions_free) struct revisions patched = { 0 };
	CLEANUP(bytes_free) struct bytes image = { 0 };
	const char *path = param_string(call, "path");
	struct program *program;
	struct location at = { 0 };
	TRY(check_replaceable(path));
	TRY(call_begin(call, &program));
	TRY(program_verify(program));
	if (param_string(call, "kernel"))
		TRY(location_find(&program->catalog, param_string(call, "kernel"), &at));
	struct module *module = at.function ? at.function->module : obvious_module(program);
	if (!module)
		return error_new(ERR_AMBIGUOUS,
				 "a cubin holds one module, and of the target's %zu either none or "
				 "several have patches; name a kernel of one with --kernel",
				 program->catalog.module_count);
	TRY(check_savable(program, module));
	call->result = json_pack("{so so si s[]}", "path", json_printable(path), "arch",
				 json_sprintf("sm_%u", module->arch), "patched", 0, "warnings");
	TRY(module->is_redirects
		    ? open_new_code(program, at.function, &patched, &image, call->result)
		    : open_module(program, module, &patched, &image));
	call_end(call);
	json_object_set_new(call->result, "patched", json_integer((json_int_t)patched.count));
	if (patched.count)
		TRY(remove_capsule(&image, module->arch, call->result));
	for (size_t i = 0; i < patched.count; i++)
		TRY(put_function(&patched.items[i], &program->patches, &image, call->result));
	TRY(file_replace(path, image.data, image.size));
	mark_saved(program, module);
	return NULL;
}
