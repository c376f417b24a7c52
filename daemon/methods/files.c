/* Files as targets. */
#include "backend/offline.h"
#include "methods/handlers.h"
#include "sass/fatbin.h"
#include "sass/source.h"

static struct error *add_modules(const char *path, uint32_t arch, struct backend *offline)
{
	CLEANUP(gpu_images_free) struct gpu_images images = { 0 };
	TRY(error_prefix(fatbin_extract(path, arch, false, &images), "cannot open %s: ", path));
	for (size_t i = 0; i < images.count; i++)
		offline_add(offline, &images.items[i].content);
	if (images.count)
		return NULL;
	if (images.others)
		return error_new(ERR_BAD_FORMAT,
				 "%s has code for%s but not for sm_%u; give another --arch", path,
				 images.others, arch);
	return error_new(ERR_BAD_FORMAT,
			 "%s holds no compiled code, at most PTX; build it for a real "
			 "architecture, as in -arch=sm_90",
			 path);
}

static struct error *load(struct target *target, uint32_t arch)
{
	struct program fresh = { .backend = offline_open() };
	struct error *err = add_modules(target->command, arch, fresh.backend);
	if (err && !target->program.backend)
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
	bool kept = patch_list_first_unsaved(&call->target->program.patches);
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
	const struct patch *unsaved = patch_list_first_unsaved(patches);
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
