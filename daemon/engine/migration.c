#include "engine/migration.h"

/* An arena whose device is NO_DEVICE stays on the list, and gets no new code. */
enum { NO_DEVICE = 0xffff, MOST_DEVICES = 64 };

/*
 * Whether the site is in this function. Version 1 hashed the debugger's image, including whatever
 * that image shows at relocations, so the digest of a function with relocations is not compared
 * while the module id matches.
 */
static bool is_home(const struct site *site, struct function *function)
{
	struct site same_code = *site;
	if (function && function->elf.relocation_count &&
	    function->module->info.id == site->module_id)
		same_code.digest = *function_digest(function);
	return site_is(&same_code, function);
}

static uint32_t only_device(const struct catalog *catalog)
{
	for (size_t i = 1; i < catalog->module_count; i++)
		if (catalog->modules[i]->info.device != catalog->modules[0]->info.device)
			return NO_DEVICE;
	return catalog->module_count ? catalog->modules[0]->info.device : NO_DEVICE;
}

void migrate_from_version_1(struct patch_list *patches, const struct catalog *catalog)
{
	uint32_t ordinals[MOST_DEVICES], fallback = only_device(catalog);
	for (size_t i = 0; i < MOST_DEVICES; i++)
		ordinals[i] = fallback;
	for (const struct patch *patch = patches->items; patch < patches->items + patches->count;
	     patch++) {
		for (struct range *range = NULL; patch_next_range(patch, &range);) {
			struct site *site = &range->site;
			struct function *function = catalog_at(catalog, site->address);
			if (range->gone || !is_home(site, function))
				continue;
			ordinals[site->device % MOST_DEVICES] = function->module->info.device;
			site->device = patch->bindings[range->binding].device =
				function->module->info.device;
			site->digest = patch->hunks[range->hunk].digest =
				*function_digest(function);
		}
	}
	for (size_t i = 0; i < patches->arena_count; i++)
		patches->arenas[i].device = ordinals[patches->arenas[i].device % MOST_DEVICES];
	patches->is_version_1 = false;
}
