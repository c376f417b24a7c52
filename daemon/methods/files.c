/* Files as targets, and saving a module as a cubin. */
#include <sys/stat.h>

#include "base/file.h"
#include "editor/flatten.h"
#include "editor/unpack.h"
#include "engine/offline.h"
#include "methods/handlers.h"
#include "sass/source.h"

static struct error *check_absolute(const char *path)
{
	return *path == '/'
		       ? NULL
		       : error_new(ERR_INVALID_PARAMS,
				   "the daemon has its own working folder; give the path from /");
}

static const struct patch *first_unsaved(const struct patch_list *patches)
{
	for (size_t i = 0; i < patches->count; i++)
		if (!patches->items[i].saved)
			return &patches->items[i];
	return NULL;
}

static struct error *load(struct target *target, uint32_t arch)
{
	struct program fresh = { .driver = offline_open() };
	struct error *err = unpack_file(target->command, arch, fresh.driver);
	if (err && !target->program.driver)
		targets_remove(target);
	program_free(err ? &fresh : &target->program);
	if (!err)
		target->program = fresh;
	return err;
}

struct error *handle_open(struct call *call)
{
	const char *path = param_string(call, "path"), *name = param_string(call, "arch");
	struct program *program;
	uint32_t arch = 0;
	TRY(check_absolute(path));
	if (name && !arch_parse(name, &arch))
		return error_new(ERR_INVALID_PARAMS, "give the architecture as in --arch sm_90");
	autofree char *resolved = realpath(path, NULL);
	TRY(targets_claim_file(resolved ? resolved : path, &call->target));
	bool kept = first_unsaved(&call->target->program.patches);
	if (!kept)
		TRY(load(call->target, arch));
	TRY(call_begin(call, &program));
	json_int_t kernels = 0;
	bool mixed = false;
	for (size_t i = 0; i < program->catalog.function_count; i++) {
		kernels += program->catalog.functions[i]->elf.is_kernel;
		mixed |= program->catalog.functions[i]->module->arch !=
			 program->catalog.functions[0]->module->arch;
	}
	call->result = json_pack("{si so sI sI s[]}", "pid", call->target->pid, "path",
				 json_printable(call->target->command), "modules",
				 (json_int_t)program->catalog.module_count, "kernels", kernels,
				 "warnings");
	if (kept)
		add_warning(
			call->result,
			"it was open already and has unsaved patches, so it was not read again");
	if (mixed)
		add_warning(call->result, "it has code for several architectures; open it with "
					  "--arch, or name kernels by address");
	return NULL;
}

struct error *call_close_file(struct call *call)
{
	const struct patch_list *patches = &call->target->program.patches;
	const struct patch *unsaved = first_unsaved(patches);
	bool revert = param_bool(call, "revert");
	if (unsaved && !revert)
		return error_new(ERR_UNSAVED,
				 "patch %u would be lost; run cudaliv save or export first, or "
				 "pass --revert",
				 unsaved->id);
	json_t *reverted = json_array();
	for (size_t i = 0; revert && i < patches->count; i++)
		json_array_append_new(reverted, json_integer(patches->items[i].id));
	call->result = json_pack("{si si so s[]}", "pid", call->target->pid, "patches", 0,
				 "reverted", reverted, "warnings");
	targets_remove(call->target);
	return NULL;
}

/* The only module with patches, or else the only one. NULL if there is no such module. */
static struct module *obvious_module(const struct program *program)
{
	const struct catalog *catalog = &program->catalog;
	struct module *found = catalog->module_count == 1 ? catalog->modules[0] : NULL;
	for (size_t i = 0; i < catalog->function_count; i++) {
		if (!program_has_patched(program, catalog->functions[i]))
			continue;
		if (found && found != catalog->functions[i]->module)
			return NULL;
		found = catalog->functions[i]->module;
	}
	return found;
}

/* A slip such as saving onto the library that was opened would destroy it. */
static struct error *check_replaceable(const char *path)
{
	CLEANUP(bytes_free) struct bytes old = { 0 };
	struct stat kind;
	TRY(check_absolute(path));
	if (starts_with(path, "/dev/std") || starts_with(path, "/dev/fd/") ||
	    starts_with(path, "/proc/self/"))
		return error_new(ERR_FILE,
				 "the daemon writes the cubin, so %s would be its own; give a file",
				 path);
	if (stat(path, &kind) || !S_ISREG(kind.st_mode) || !kind.st_size)
		return NULL;
	TRY(file_read(path, SIZE_MAX, &old));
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
		for (size_t i = 0; i < patch->range_count; i++) {
			const struct function *function =
				catalog_at(&program->catalog, patch->ranges[i].site.address);
			within &= function && function->module == module;
		}
		patch->saved |= within;
	}
}

static struct error *put_function(struct revision *revision, struct bytes *image, json_t *result)
{
	autofree char *name = demangle(revision->elf.name);
	const char *detours;
	TRY(revision_read(revision));
	TRY(error_prefix(flatten_into(revision, image, &detours), "cannot save %s: ", name));
	if (detours)
		add_warning(result,
			    "the lines inserted into %s lie at its end and are reached by "
			    "branches, since %s",
			    name, detours);
	else if (!seating_is_plain(&revision->old.seating) && cubin_has_lines(image))
		add_warning(result,
			    "the line information of %s does not follow its instructions, which "
			    "have shifted",
			    name);
	return NULL;
}

struct error *handle_save(struct call *call)
{
	CLEANUP(revisions_free) struct revisions patched = { 0 };
	const char *path = param_string(call, "path");
	struct program *program;
	struct location at = { 0 };
	struct bytes compiled;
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
	for (size_t i = 0; i < module->function_count; i++)
		if (program_has_patched(program, &module->functions[i]))
			TRY(revision_open(program, &module->functions[i],
					  APPEND(patched.items, patched.count)));
	TRY(program->driver->ops->image(program->driver, module->info.serial, false, &compiled));
	CLEANUP(bytes_free)
	struct bytes image = { xmemdup(compiled.data, compiled.size), compiled.size };
	call_end(call);
	call->result = json_pack("{so so sI s[]}", "path", json_printable(path), "arch",
				 json_sprintf("sm_%u", module->arch), "patched",
				 (json_int_t)patched.count, "warnings");
	for (size_t i = 0; i < patched.count; i++)
		TRY(put_function(&patched.items[i], &image, call->result));
	TRY(file_replace(path, image.data, image.size));
	mark_saved(program, module);
	return NULL;
}
