#include "engine/patch.h"

bool site_is(const struct site *site, struct function *function)
{
	return function && function->elf.address == site->address &&
	       function->elf.size == site->size && strcmp(function->elf.name, site->name) == 0 &&
	       !memcmp(function_digest(function), &site->digest, sizeof site->digest);
}

struct site site_of(struct function *function)
{
	return (struct site){
		.name = xstrdup(function->elf.name),
		.address = function->elf.address,
		.size = function->elf.size,
		.module_id = function->module->info.id,
		.device = function->module->info.device,
		.digest = *function_digest(function),
	};
}

bool range_is_in(const struct range *range, const struct function *function)
{
	return !range->gone && range->site.address == function->elf.address;
}

bool patch_is_elaborate(const struct patch *patch)
{
	for (size_t i = 0; i < patch->range_count; i++)
		if (patch->ranges[i].annex.content.size)
			return true;
	return patch->replacement || patch->probe;
}

bool patch_is_gone(const struct patch *patch)
{
	for (size_t i = 0; i < patch->range_count; i++)
		if (!patch->ranges[i].gone)
			return false;
	return true;
}

const char *patch_state_name(enum patch_state state)
{
	static const char *const names[] = {
		[PATCH_APPLYING] = "applying",	 [PATCH_APPLIED] = "applied",
		[PATCH_REVERTING] = "reverting", [PATCH_PARTIAL] = "partial",
		[PATCH_REMOVED] = "removed",
	};
	return names[state];
}

void replacement_destroy(struct replacement *replacement)
{
	if (!replacement)
		return;
	free(replacement->name);
	free(replacement->from);
	free(replacement->source);
	bytes_free(&replacement->cubin);
	free(replacement->kernels);
	for (size_t i = 0; i < replacement->variable_count; i++)
		free(replacement->variables[i].name);
	free(replacement->variables);
	free(replacement);
}

void probe_destroy(struct probe *probe)
{
	if (!probe)
		return;
	free(probe->print);
	free(probe->condition);
	free(probe->hook);
	free(probe);
}

struct span patch_room(const struct patch *patch)
{
	if (patch_is_gone(patch) || (!patch->replacement && !patch->probe))
		return (struct span){ 0 };
	return patch->probe ? patch->probe->room : patch->replacement->room;
}

void patch_free(struct patch *patch)
{
	probe_destroy(patch->probe);
	replacement_destroy(patch->replacement);
	for (size_t i = 0; i < patch->range_count; i++) {
		free(patch->ranges[i].site.name);
		free(patch->ranges[i].before);
		free(patch->ranges[i].after);
		bytes_free(&patch->ranges[i].annex.content);
	}
	free(patch->ranges);
	*patch = (struct patch){ 0 };
}

void patch_list_set_state(struct patch_list *list, struct patch *patch, enum patch_state state)
{
	patch->state = state;
	list->settled = MIN(list->settled, (size_t)(patch - list->items));
}

static int compare_id(const void *key, const void *patch)
{
	uint64_t id = *(const uint64_t *)key, other = ((const struct patch *)patch)->id;
	return (id > other) - (id < other);
}

struct patch *patch_list_find(const struct patch_list *list, uint64_t id)
{
	return list->count ? bsearch(&id, list->items, list->count, sizeof *list->items, compare_id)
			   : NULL;
}

const struct patch *patch_list_first_unsaved(const struct patch_list *list)
{
	for (size_t i = 0; i < list->count; i++)
		if (!list->items[i].saved)
			return &list->items[i];
	return NULL;
}

size_t patch_list_in_place(const struct patch_list *list)
{
	size_t count = 0;
	for (size_t i = 0; i < list->count; i++)
		count += !patch_is_gone(&list->items[i]);
	return count;
}

size_t patch_list_annexes(const struct patch_list *list, const struct function *function,
			  struct annex **ret)
{
	size_t count = 0;
	for (size_t i = list->count; list->elaborate && i--;) {
		const struct patch *patch = &list->items[i];
		for (const struct range *range = patch->ranges;
		     range < patch->ranges + patch->range_count; range++)
			if (range->annex.content.size && !patch_is_gone(patch) &&
			    range->site.address == function->elf.address)
				*APPEND(*ret, count) =
					(struct annex){ range->annex.address -
								function->elf.address,
							range->annex.content };
	}
	return count;
}

static struct patch *newest_around(const struct patch_list *list, uint64_t address,
				   bool whole_function)
{
	for (size_t i = list->count; i--;) {
		struct span room = patch_room(&list->items[i]);
		if (address >= room.start && address < room.end)
			return &list->items[i];
		for (size_t r = 0; r < list->items[i].range_count; r++) {
			const struct range *range = &list->items[i].ranges[r];
			uint64_t offset = address - range->site.address;
			bool inside = whole_function ? offset < range->site.size
						     : offset - range->offset < range->size;
			if (!range->gone &&
			    (inside || address - range->annex.address < range->annex.content.size))
				return &list->items[i];
		}
	}
	return NULL;
}

struct patch *patch_list_at(const struct patch_list *list, uint64_t address)
{
	return newest_around(list, address, false);
}

const struct patch **patch_list_by_instruction(const struct patch_list *list,
					       const struct function *function)
{
	const struct patch **newest =
		xcalloc(function->elf.size / INSTRUCTION_SIZE, sizeof(struct patch *));
	for (const struct patch *patch = list->items; patch < list->items + list->count; patch++)
		for (const struct range *range = patch->ranges;
		     range < patch->ranges + patch->range_count; range++)
			for (uint64_t at = range->offset;
			     range_is_in(range, function) &&
			     at < MIN(range->offset + range->size, function->elf.size);
			     at += INSTRUCTION_SIZE)
				newest[at / INSTRUCTION_SIZE] = patch;
	return newest;
}

struct patch *patch_list_near(const struct patch_list *list, uint64_t address)
{
	return newest_around(list, address, true);
}

struct patch *patch_list_replacing(const struct patch_list *list, const struct function *function,
				   uint64_t offset)
{
	const struct cubin_callee *callee = cubin_callee_at(&function->elf, offset);
	for (size_t i = list->count; list->elaborate && i--;) {
		struct patch *patch = &list->items[i];
		for (const struct range *range = patch->ranges;
		     patch->replacement && range < patch->ranges + patch->range_count; range++)
			if (range_is_in(range, function) &&
			    (!range->offset || (callee && range->offset == callee->offset)))
				return patch;
	}
	return NULL;
}

bool patch_list_has_edits(const struct patch_list *list, const struct function *function)
{
	for (const struct patch *patch = list->items; patch < list->items + list->count; patch++)
		for (size_t i = 0; !patch->replacement && i < patch->range_count; i++)
			if (range_is_in(&patch->ranges[i], function))
				return true;
	return false;
}

struct patch *patch_list_probing(const struct patch_list *list, const struct function *function,
				 uint64_t offset)
{
	for (struct patch *patch = list->items;
	     list->elaborate && patch < list->items + list->count; patch++)
		if (patch->probe && range_is_in(patch->ranges, function) &&
		    (offset == ANY_OFFSET || offset - patch->ranges->offset < INSTRUCTION_SIZE))
			return patch;
	return NULL;
}

const struct arena *patch_list_arena(const struct patch_list *list, uint64_t address)
{
	for (size_t i = 0; i < list->arena_count; i++)
		if (address - list->arenas[i].address < list->arenas[i].size)
			return &list->arenas[i];
	return NULL;
}

struct error *patch_list_check_in_use(const struct patch_list *list, struct function *function,
				      uint64_t offset)
{
	const struct patch *patch = patch_list_probing(list, function, offset);
	if (patch)
		return error_new(ERR_OVERLAP,
				 "patch %u is a probe at this instruction of %s; revert it first",
				 patch->id, function_demangled(function));
	patch = patch_list_replacing(list, function, offset);
	if (!patch)
		return NULL;
	return error_new(ERR_OVERLAP,
			 "patch %u has replaced this code of %s, which no longer runs; change %s "
			 "and replace it again, or revert that patch",
			 patch->id, function_demangled(function), patch->replacement->source);
}

void patch_list_sweep(struct patch_list *list)
{
	size_t kept = list->settled;
	bool recount = false;
	for (size_t i = kept; i < list->count; i++) {
		struct patch *patch = &list->items[i];
		recount |= patch_is_elaborate(patch);
		if (patch->state == PATCH_REMOVED) {
			patch_free(patch);
			continue;
		}
		list->settled += list->settled == kept &&
				 (patch->state == PATCH_APPLIED || patch->state == PATCH_PARTIAL);
		list->items[kept++] = *patch;
	}
	list->count = kept;
	list->elaborate &= !recount;
	for (size_t i = 0; recount && i < kept; i++)
		list->elaborate |= patch_is_elaborate(&list->items[i]);
}

void patch_list_free(struct patch_list *list)
{
	for (size_t i = 0; i < list->count; i++)
		patch_free(&list->items[i]);
	free(list->items);
	free(list->arenas);
	*list = (struct patch_list){ 0 };
}
