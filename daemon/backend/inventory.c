#include "backend/inventory.h"

#include "wire/channel.h"

/* A list that changes during a walk is walked again. */
enum { ATTEMPTS = 50 };
#define PAUSE_MS 0.5

static void forget_functions(struct listed_module *module)
{
	for (size_t i = 0; i < module->placement_count; i++)
		free(module->placements[i].name);
	free(TAKE(module->placements));
	free(TAKE(module->functions));
	free(TAKE(module->is_placed));
	module->function_count = module->placement_count = 0;
}

void inventory_free(struct inventory *inventory)
{
	for (size_t i = 0; i < inventory->module_count; i++)
		forget_functions(&inventory->modules[i]);
	free(inventory->modules);
	free(inventory->watched);
	free(inventory->seen);
	*inventory = (struct inventory){ 0 };
}

uint64_t inventory_unloads(const struct inventory *inventory)
{
	return inventory->seen ? *inventory->seen : 0;
}

bool inventory_is_current(const struct inventory *inventory)
{
	size_t count = inventory->watched_count;
	autofree uint64_t *now = xcalloc(count, sizeof *now);
	return count && walk_gather(&inventory->walk, inventory->watched, count, now) &&
	       !memcmp(now, inventory->seen, count * sizeof *now);
}

struct survey {
	uint64_t *watched, *seen;
	struct walked_module *modules;
	size_t watched_count, seen_count, module_count;
};

static void survey_free(struct survey *survey)
{
	free(survey->watched);
	free(survey->seen);
	free(survey->modules);
}

static void watch(struct survey *survey, const struct walk *walk, uint64_t address)
{
	*APPEND(survey->watched, survey->watched_count) = address;
	*APPEND(survey->seen, survey->seen_count) = walk_word(walk, address);
}

static struct error *survey_make(const struct inventory *inventory, struct survey *survey)
{
	const struct walk *walk = &inventory->walk;
	autofree uint64_t *contexts = NULL;
	size_t count = 0;
	watch(survey, walk, inventory->unloads_at + offsetof(struct agent_unloads, ended));
	watch(survey, walk, walk->libcuda + walk->layout.newest_context);
	TRY(walk_contexts(walk, &contexts, &count));
	for (size_t i = 0; i < count; i++) {
		watch(survey, walk, contexts[i] + walk->layout.context.newest_module);
		TRY(walk_modules(walk, contexts[i], &survey->modules, &survey->module_count));
	}
	return NULL;
}

static int compare_walked(const void *one, const void *other)
{
	const struct walked_module *a = one, *b = other;
	if (a->number != b->number)
		return a->number < b->number ? -1 : 1;
	return (a->handle > b->handle) - (a->handle < b->handle);
}

static void take_modules(struct inventory *inventory, const struct survey *survey)
{
	autofree bool *known = xcalloc(survey->module_count, sizeof *known);
	size_t kept = 0;
	if (survey->module_count)
		qsort(survey->modules, survey->module_count, sizeof *survey->modules,
		      compare_walked);
	for (size_t i = 0; i < inventory->module_count; i++) {
		struct listed_module *module = &inventory->modules[i];
		const struct walked_module *same =
			survey->module_count
				? bsearch(&module->walked, survey->modules, survey->module_count,
					  sizeof *survey->modules, compare_walked)
				: NULL;
		if (same && same->context == module->walked.context) {
			known[same - survey->modules] = true;
			inventory->modules[kept++] = *module;
		} else {
			forget_functions(module);
		}
	}
	inventory->module_count = kept;
	for (size_t i = 0; i < survey->module_count; i++) {
		const struct walked_module *walked = &survey->modules[i];
		inventory->lacks_functions |= !known[i];
		if (!known[i] && walked->image)
			*APPEND(inventory->modules, inventory->module_count) =
				(struct listed_module){ { ++inventory->last_serial, walked->handle,
							  .device = UNKNOWN_DEVICE,
							  .number = walked->number },
							*walked };
	}
}

static struct error *try_modules(struct inventory *inventory, bool *is_loading)
{
	CLEANUP(survey_free) struct survey survey = { 0 };
	TRY(survey_make(inventory, &survey));
	take_modules(inventory, &survey);
	*is_loading = inventory->module_count < survey.module_count;
	free(inventory->watched);
	free(inventory->seen);
	inventory->watched = TAKE(survey.watched);
	inventory->seen = TAKE(survey.seen);
	inventory->watched_count = survey.watched_count;
	return NULL;
}

/* A module that is being loaded may get more functions, at either end of its list. */
static bool has_all_functions(const struct walk *walk, const struct listed_module *module)
{
	size_t count = module->function_count;
	uint64_t first =
		walk_word(walk, module->walked.handle + walk->layout.module.first_function);
	return count ? first == *module->functions &&
			       !walk_word(walk,
					  module->functions[count - 1] + walk->layout.function.next)
		     : !first;
}

static struct error *changed(void)
{
	return error_new(ERR_BUSY, "the driver's list of functions changed while it was read");
}

static struct error *place_functions(const struct walk *walk, struct listed_module *module)
{
	if (!has_all_functions(walk, module)) {
		forget_functions(module);
		module->info.revision++;
		struct error *err = walk_functions(walk, module->walked.handle, &module->functions,
						   &module->function_count);
		if (err)
			forget_functions(module);
		TRY(err);
		module->is_placed = xcalloc(module->function_count, sizeof *module->is_placed);
	}
	size_t count = module->function_count;
	autofree uint64_t *places = xcalloc(count, sizeof *places);
	autofree uint64_t *addresses = xcalloc(count, sizeof *addresses);
	for (size_t i = 0; i < count; i++)
		places[i] = module->functions[i] + walk->layout.function.address;
	if (!walk_gather(walk, places, count, addresses))
		return changed();
	for (size_t i = 0; i < count; i++) {
		if (!addresses[i] || module->is_placed[i])
			continue;
		char *name = walk_text(
			walk, walk_word(walk, module->functions[i] + walk->layout.function.name));
		if (!name)
			return changed();
		*APPEND(module->placements, module->placement_count) =
			(struct placement){ name, addresses[i], module->functions[i] };
		module->is_placed[i] = true;
		module->info.revision++;
	}
	return NULL;
}

static struct error *try_listing(struct inventory *inventory, bool functions)
{
	bool is_loading;
	TRY(try_modules(inventory, &is_loading));
	for (size_t i = 0; functions && i < inventory->module_count; i++)
		TRY(place_functions(&inventory->walk, &inventory->modules[i]));
	if (functions)
		inventory->lacks_functions = is_loading;
	return NULL;
}

static struct error *list(struct inventory *inventory, bool functions)
{
	for (int attempt = 1;; attempt++, sleep_ms(PAUSE_MS)) {
		autofree struct error *err = try_listing(inventory, functions);
		if (!err)
			return NULL;
		if (attempt == ATTEMPTS)
			return decline(err->message);
	}
}

struct error *inventory_list_modules(struct inventory *inventory)
{
	return list(inventory, false);
}

struct error *inventory_list_functions(struct inventory *inventory)
{
	return list(inventory, true);
}

static int compare_serial(const void *key, const void *module)
{
	uint64_t serial = *(const uint64_t *)key,
		 other = ((const struct listed_module *)module)->info.serial;
	return (serial > other) - (serial < other);
}

struct error *inventory_find(const struct inventory *inventory, uint64_t serial,
			     struct listed_module **ret)
{
	*ret = inventory->module_count
		       ? bsearch(&serial, inventory->modules, inventory->module_count, sizeof **ret,
				 compare_serial)
		       : NULL;
	return *ret ? NULL : module_gone_error();
}
