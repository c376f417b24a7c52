#include "engine/catalog.h"

static void module_destroy(struct module *module)
{
	if (!module)
		return;
	for (size_t i = 0; i < module->function_count; i++) {
		cubin_function_free(&module->functions[i].elf);
		free(module->functions[i].loaded);
		free(module->functions[i].known);
		free(module->functions[i].demangled);
	}
	free(module->functions);
	free(module);
}

static struct error *module_fetch(struct backend *backend, const struct module_info *info,
				  struct module **ret)
{
	struct bytes image;
	CLEANUP(cubin_free) struct cubin cubin = { 0 };
	TRY(backend->ops->image(backend, info->serial, true, &image));
	TRY(cubin_parse(&image, &cubin));
	struct module *module = xcalloc(1, sizeof *module);
	*module = (struct module){ *info,
				   cubin.arch,
				   xcalloc(cubin.function_count, sizeof(struct function)),
				   cubin.function_count,
				   cubin.specific,
				   cubin.separate };
	for (size_t i = 0; i < cubin.function_count; i++) {
		struct function *function = &module->functions[i];
		*function = (struct function){ .elf = cubin.functions[i], .module = module };
		cubin.functions[i] = (struct cubin_function){ 0 };
		if (function->elf.address)
			function->loaded =
				xmemdup(image.data + function->elf.file_offset, function->elf.size);
	}
	*ret = module;
	return NULL;
}

static bool same_module(const struct module *module, const struct module_info *info)
{
	return module && module->info.serial == info->serial &&
	       module->info.revision == info->revision;
}

static bool up_to_date(const struct catalog *catalog, const struct module_info *list, size_t count)
{
	for (size_t i = 0; count == catalog->module_count && i < count; i++)
		if (!same_module(catalog->modules[i], &list[i]))
			return false;
	return count == catalog->module_count;
}

static void add_module(struct catalog *catalog, struct module *module)
{
	*APPEND(catalog->modules, catalog->module_count) = module;
	for (size_t i = 0; i < module->function_count; i++) {
		struct function *function = &module->functions[i];
		*APPEND(catalog->functions, catalog->function_count) = function;
		if (function->loaded)
			*APPEND(catalog->loaded, catalog->loaded_count) = function;
	}
}

struct error *catalog_refresh(struct catalog *catalog, struct backend *backend,
			      const struct module_info *list, size_t count, bool *changed)
{
	*changed = !up_to_date(catalog, list, count);
	if (!*changed)
		return NULL;
	/* The backend's list does not outlive its next call. */
	autofree struct module_info *infos = xmemdup(list, count * sizeof *list);
	CLEANUP(catalog_free) struct catalog old = *catalog;
	*catalog = (struct catalog){ 0 };
	for (size_t i = 0, next_old = 0; i < count; i++) {
		struct module *module = NULL;
		/* Both lists are in the order of their serials. */
		while (next_old < old.module_count &&
		       old.modules[next_old]->info.serial < infos[i].serial)
			next_old++;
		if (next_old < old.module_count && same_module(old.modules[next_old], &infos[i])) {
			module = old.modules[next_old];
			old.modules[next_old++] = NULL;
		}
		struct error *err = module ? NULL : module_fetch(backend, &infos[i], &module);
		/* A module that has just gone, or that cannot be read, must not hide the others. */
		if (err && err->code != ERR_MODULE_GONE && err->code != ERR_BAD_FORMAT)
			return err;
		free(err);
		if (!module) {
			module = xcalloc(1, sizeof *module);
			module->info = infos[i];
		}
		add_module(catalog, module);
	}
	return NULL;
}

void catalog_free(struct catalog *catalog)
{
	for (size_t i = 0; i < catalog->module_count; i++)
		module_destroy(catalog->modules[i]);
	free(catalog->modules);
	free(catalog->functions);
	free(catalog->loaded);
	*catalog = (struct catalog){ 0 };
}

struct function *catalog_at(const struct catalog *catalog, uint64_t address)
{
	for (size_t i = 0; i < catalog->loaded_count; i++) {
		struct function *function = catalog->loaded[i];
		if (address - function->elf.address < function->elf.size)
			return function;
	}
	return NULL;
}

const char *function_demangled(struct function *function)
{
	if (!function->demangled)
		function->demangled = demangle(function->elf.name);
	return function->demangled;
}

struct code_unit function_unit(const struct function *function)
{
	return (struct code_unit){ function->module->info.serial, function->elf.address,
				   function->elf.size, function->module->info.device };
}

struct error *function_require_loaded(struct function *function)
{
	if (function->loaded)
		return NULL;
	return error_new(ERR_NOT_LOADED,
			 "%s is not on the GPU yet, since CUDA loads a kernel at its first launch; "
			 "wait for that, "
			 "or start the program with CUDA_MODULE_LOADING=EAGER",
			 function_demangled(function));
}

const struct digest *function_digest(struct function *function)
{
	if (!function->has_digest)
		digest_of(function->loaded, function->elf.size, &function->digest);
	function->has_digest = true;
	return &function->digest;
}

struct error *function_portable_digest(const struct function *function, struct backend *backend,
				       struct digest *ret)
{
	struct bytes image;
	CLEANUP(cubin_free) struct cubin cubin = { 0 };
	TRY(backend->ops->image(backend, function->module->info.serial, false, &image));
	TRY(cubin_parse(&image, &cubin));
	const struct cubin_function *compiled = cubin_find(&cubin, function->elf.name);
	if (!compiled)
		return error_new(ERR_DRIVER,
				 "the driver's two images of %s differ; please report this",
				 function->elf.name);
	digest_of(image.data + compiled->file_offset, compiled->size, ret);
	return NULL;
}
