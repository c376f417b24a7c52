#include "engine/catalog.h"

#define XXH_INLINE_ALL
#include <xxhash.h>

#include "cubin/relocation.h"

static void parsed_image_free(struct parsed_image *image)
{
	cubin_free(&image->cubin);
}

static void module_destroy(struct module *module)
{
	if (!module)
		return;
	for (size_t i = 0; i < module->function_count; i++) {
		free(module->functions[i].loaded);
		free(module->functions[i].known);
		free(module->functions[i].demangled);
	}
	if (module->image && --module->image->references == 0) {
		parsed_image_free(module->image);
		free(module->image);
	}
	free(module->functions);
	free(module);
}

/* Makes a module, which takes ownership of the image. */
static struct module *module_new(struct parsed_image *image)
{
	struct module *ret = xcalloc(1, sizeof *ret);
	const struct cubin *cubin = &image->cubin;
	ret->image = image;
	image->references = 1;
	ret->is_agents =
		cubin->function_count == 1 && !strcmp(cubin->functions->name, AGENT_KERNEL);
	ret->arch = cubin->arch;
	ret->specific = cubin->specific;
	ret->separate = cubin->separate;
	ret->function_count = ret->is_agents ? 0 : cubin->function_count;
	ret->functions = xcalloc(ret->function_count, sizeof *ret->functions);
	for (size_t i = 0; i < ret->function_count; i++)
		ret->functions[i] = (struct function){ .elf = cubin->functions[i], .module = ret };
	return ret;
}

static int compare_names(const void *one, const void *other)
{
	return strcmp((*(struct function *const *)one)->elf.name,
		      (*(struct function *const *)other)->elf.name);
}

/*
 * Sets each function's address from the backend's placements. A placement is known only by name, so
 * functions of one module that share a name get no address.
 */
static void place_by_name(struct module *module, struct backend *backend)
{
	const struct placement *placements;
	size_t count = backend->ops->placements(backend, module->info.serial, &placements);
	size_t total = module->function_count;
	autofree struct function **sorted = xcalloc(total, sizeof(struct function *));
	for (size_t i = 0; i < total; i++) {
		sorted[i] = &module->functions[i];
		sorted[i]->elf.address = 0;
	}
	qsort(sorted, total, sizeof(struct function *), compare_names);
	for (size_t i = 0; i < count; i++) {
		struct function *key = &(struct function){ { placements[i].name } };
		struct function **found =
			bsearch(&key, sorted, total, sizeof(struct function *), compare_names);
		if (found && (found == sorted || compare_names(found - 1, found)) &&
		    (found + 1 == sorted + total || compare_names(found, found + 1)))
			(*found)->elf.address = placements[i].address;
	}
}

static void module_place(struct module *module, struct backend *backend,
			 const struct module_info *info, const struct bytes *image)
{
	bool is_same_loaded_copy = module->info.serial == info->serial;
	module->info = *info;
	if (backend->lists_placements)
		place_by_name(module, backend);
	for (struct function *function = module->functions;
	     function < module->functions + module->function_count; function++) {
		if (!is_same_loaded_copy || !function->elf.address) {
			free(TAKE(function->loaded));
			free(TAKE(function->known));
		}
		if (function->elf.address && !function->loaded)
			function->loaded = xmemdup(image->data + function->elf.file_offset,
						   function->elf.size);
	}
}

/*
 * Most of a relocated image is code that lazy loading has not loaded. The hash leaves that code
 * out, since no patch can depend on it, and loading it changes the function's address in the image.
 */
static void hash_image(const struct bytes *image, bool relocated, struct parsed_image *parsed)
{
	XXH3_state_t state = { 0 };
	uint64_t at = 0;
	XXH3_128bits_reset_withSeed(&state, relocated);
	for (size_t i = 0; relocated && i < parsed->cubin.function_count; i++) {
		const struct cubin_function *function = &parsed->cubin.functions[i];
		if (function->address || function->file_offset < at)
			continue;
		XXH3_128bits_update(&state, image->data + at, function->file_offset - at);
		at = function->file_offset + function->size;
	}
	XXH3_128bits_update(&state, image->data + at, image->size - at);
	XXH128_hash_t sum = XXH3_128bits_digest(&state);
	parsed->hash[0] = sum.low64;
	parsed->hash[1] = sum.high64;
}

/* *module is the module that had this id, or NULL. It is rebuilt only if the image has changed. */
static struct error *module_fetch(struct backend *backend, const struct module_info *info,
				  struct module **module)
{
	struct bytes image;
	CLEANUP(parsed_image_free) struct parsed_image parsed = { 0 };
	/* The addresses in an image count only where there are no placements. */
	bool relocated = !backend->lists_placements;
	TRY(backend->ops->image(backend, info->serial, relocated, &image));
	TRY(cubin_parse(&image, &parsed.cubin));
	hash_image(&image, relocated, &parsed);
	if (!*module || !(*module)->image ||
	    memcmp((*module)->image->hash, parsed.hash, sizeof parsed.hash) != 0) {
		module_destroy(*module);
		*module = module_new(xmemdup(&parsed, sizeof parsed));
		(*module)->is_redirects = is_redirects_image(&image);
		parsed.cubin = (struct cubin){ 0 };
	}
	module_place(*module, backend, info, &image);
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
		if (!module->is_redirects)
			*APPEND(catalog->functions, catalog->function_count) = function;
		if (function->loaded)
			*APPEND(catalog->loaded, catalog->loaded_count) = function;
	}
}

/* A module of the previous catalog, until the new catalog takes it over. */
struct earlier {
	uint64_t id;
	struct module **module;
};

static int compare_ids(const void *one, const void *other)
{
	uint64_t a = ((const struct earlier *)one)->id, b = ((const struct earlier *)other)->id;
	return (a > b) - (a < b);
}

struct error *catalog_refresh(struct catalog *catalog, struct backend *backend,
			      const struct module_list *list, bool *changed)
{
	size_t count = list->count;
	catalog->lags = list->lags;
	*changed = !up_to_date(catalog, list->items, count);
	if (!*changed)
		return NULL;
	/* The backend's list does not outlive its next call. */
	autofree struct module_info *infos = xmemdup(list->items, count * sizeof *infos);
	CLEANUP(catalog_free) struct catalog old = *catalog;
	autofree struct earlier *earlier = xcalloc(old.module_count, sizeof *earlier);
	*catalog = (struct catalog){ .counts_launches = old.counts_launches, .lags = list->lags };
	for (size_t i = 0; i < old.module_count; i++)
		earlier[i] = (struct earlier){ old.modules[i]->info.id, &old.modules[i] };
	qsort(earlier, old.module_count, sizeof *earlier, compare_ids);
	for (size_t i = 0; i < count; i++) {
		const struct earlier *same =
			bsearch(&(struct earlier){ infos[i].id }, earlier, old.module_count,
				sizeof *earlier, compare_ids);
		struct module *module = same ? take_indirect(same->module) : NULL;
		autofree struct error *err = same_module(module, &infos[i])
						     ? NULL
						     : module_fetch(backend, &infos[i], &module);
		if (err) {
			module_destroy(module);
			/* A module that has just gone, or that cannot be read, must not hide the
			 * others. */
			if (err->code != ERR_MODULE_GONE && err->code != ERR_BAD_FORMAT)
				return TAKE(err);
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

struct module *catalog_add_copy(struct catalog *catalog, const struct module *module)
{
	struct module *copy = xmemdup(module, sizeof *module);
	if (copy->image)
		copy->image->references++;
	copy->functions =
		xmemdup(module->functions, module->function_count * sizeof *copy->functions);
	for (struct function *function = copy->functions;
	     function < copy->functions + copy->function_count; function++) {
		function->module = copy;
		function->known = NULL;
		if (function->loaded)
			function->loaded = xmemdup(function->loaded, function->elf.size);
		if (function->demangled)
			function->demangled = xstrdup(function->demangled);
	}
	add_module(catalog, copy);
	return copy;
}

struct module *catalog_module(const struct catalog *catalog, uint64_t id)
{
	for (size_t i = 0; i < catalog->module_count; i++)
		if (catalog->modules[i]->info.id == id)
			return catalog->modules[i];
	return NULL;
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

struct function *catalog_follow(const struct catalog *catalog, struct function *function)
{
	struct function *new = function->redirect ? catalog_at(catalog, function->redirect) : NULL;
	return new ? new : function;
}

struct function *catalog_origin(const struct catalog *catalog, struct function *function)
{
	for (size_t i = 0; function->module->is_redirects && i < catalog->loaded_count; i++)
		if (function->loaded && catalog->loaded[i]->redirect == function->elf.address)
			return catalog->loaded[i];
	return function;
}

struct entries catalog_entries(const struct catalog *catalog, struct function *kernel)
{
	return (struct entries){ catalog_origin(catalog, kernel)->elf.address,
				 catalog_follow(catalog, kernel)->elf.address };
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
	if (function->has_digest)
		return &function->digest;
	autofree uint8_t *code = xmemdup(function->loaded, function->elf.size);
	relocations_copy(&function->elf, NULL, code);
	digest_of(code, function->elf.size, &function->digest);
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
