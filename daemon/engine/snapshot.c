#include "engine/snapshot.h"

void snapshot_free(struct snapshot *snapshot)
{
	for (size_t i = 0; i < snapshot->image_count; i++) {
		bytes_free(&snapshot->images[i].compiled);
		bytes_free(&snapshot->images[i].relocated);
	}
	free(snapshot->images);
	catalog_free(&snapshot->catalog);
	patch_list_free(&snapshot->patches);
	*snapshot = (struct snapshot){ snapshot->lock };
}

void snapshot_add_patches(struct snapshot *snapshot)
{
	const struct patch_list *patches = &snapshot->lock->program->patches;
	for (size_t i = 0; i < patches->count; i++)
		if (!patch_is_gone(&patches->items[i]))
			*APPEND(snapshot->patches.items, snapshot->patches.count) =
				patch_copy(&patches->items[i]);
	snapshot->patches.elaborate = patches->elaborate;
}

static struct module *add_copy(struct snapshot *snapshot, const struct module *module)
{
	*APPEND(snapshot->images, snapshot->image_count) = (struct module_images){ 0 };
	return catalog_add_copy(&snapshot->catalog, module);
}

void snapshot_add_all(struct snapshot *snapshot)
{
	const struct catalog *catalog = &snapshot->lock->program->catalog;
	for (size_t i = 0; i < catalog->module_count; i++)
		if (!catalog->modules[i]->is_redirects)
			add_copy(snapshot, catalog->modules[i]);
	snapshot->catalog.counts_launches = catalog->counts_launches;
	snapshot->redirects = snapshot->lock->program->backend->redirects;
	snapshot_add_patches(snapshot);
}

struct module *snapshot_add_module(struct snapshot *snapshot, const struct module *module)
{
	struct module *copy = catalog_module(&snapshot->catalog, module->info.id);
	return copy ? copy : add_copy(snapshot, module);
}

struct function *snapshot_add_function(struct snapshot *snapshot, const struct function *function)
{
	return &snapshot_add_module(snapshot, function->module)
			->functions[function - function->module->functions];
}

/*
 * The debugger gives a module another serial at each hold, but the hash of its image covers all
 * addresses. The agent keeps a serial until the module is unloaded.
 */
static bool is_unchanged(const struct module *copy, const struct module *module,
			 const struct backend *backend)
{
	if (!module || !module->image || !copy->image ||
	    memcmp(module->image->hash, copy->image->hash, sizeof copy->image->hash) != 0)
		return false;
	return !backend->lists_placements || (module->info.serial == copy->info.serial &&
					      module->info.revision == copy->info.revision);
}

static struct error *find_original(const struct snapshot *snapshot, const struct module *copy,
				   const struct module **ret)
{
	const struct program *program = snapshot->lock->program;
	*ret = catalog_module(&program->catalog, copy->info.id);
	return is_unchanged(copy, *ret, program->backend)
		       ? NULL
		       : lock_stale(snapshot->lock, ERR_MODULE_GONE, "module");
}

static struct bytes *image_of(const struct snapshot *snapshot, const struct module *module,
			      bool relocated)
{
	size_t index = 0;
	while (snapshot->catalog.modules[index] != module)
		index++;
	return relocated ? &snapshot->images[index].relocated : &snapshot->images[index].compiled;
}

static struct error *fetch(struct snapshot *snapshot, const struct module *module, bool relocated)
{
	struct backend *backend = snapshot->lock->program->backend;
	struct bytes *kept = image_of(snapshot, module, relocated), image;
	const struct module *original;
	if (kept->data)
		return NULL;
	TRY(find_original(snapshot, module, &original));
	TRY(backend->ops->image(backend, original->info.serial, relocated, &image));
	*kept = bytes_copy(image.data, image.size);
	return NULL;
}

struct error *snapshot_fetch(struct snapshot *snapshot, const struct module *module)
{
	TRY(fetch(snapshot, module, false));
	return fetch(snapshot, module, true);
}

/*
 * Fetches an image in a command of its own. If the debugger lists the modules, each command may
 * cost a hold of the debugger, so this command fetches the images of all modules.
 */
static struct error *fetch_late(struct snapshot *snapshot, const struct module *module,
				bool relocated)
{
	TRY(lock_acquire(snapshot->lock));
	TRY(program_begin_quickly(snapshot->lock->program));
	bool all = !snapshot->lock->program->backend->lists_placements;
	for (size_t i = 0; all && i < snapshot->catalog.module_count; i++)
		free(snapshot_fetch(snapshot, snapshot->catalog.modules[i]));
	return fetch(snapshot, module, relocated);
}

struct error *snapshot_image(struct snapshot *snapshot, const struct module *module, bool relocated,
			     struct bytes *ret)
{
	const struct bytes *kept = image_of(snapshot, module, relocated);
	struct error *err = NULL;
	if (!kept->data) {
		err = fetch_late(snapshot, module, relocated);
		lock_release(snapshot->lock);
	}
	*ret = *kept;
	return err;
}

/* Whether `other` has each replacement that `one` has in the module. */
static bool has_replacements(const struct patch_list *one, const struct patch_list *other,
			     const struct module *module)
{
	for (const struct patch *patch = one->items; patch < one->items + one->count; patch++) {
		if (!patch_replaces_in(patch, module))
			continue;
		const struct patch *same = patch_list_find(other, patch->id);
		if (!same || !patch_replaces_in(same, module))
			return false;
	}
	return true;
}

struct error *snapshot_check(const struct snapshot *snapshot, const struct module *module)
{
	const struct patch_list *now = &snapshot->lock->program->patches;
	const struct module *original;
	TRY(find_original(snapshot, module, &original));
	return has_replacements(now, &snapshot->patches, module) &&
			       has_replacements(&snapshot->patches, now, module)
		       ? NULL
		       : lock_stale(snapshot->lock, ERR_MISMATCH, "module");
}
