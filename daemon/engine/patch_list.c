/* The list of patches, and lookups of the patches at a place in the code. */
#include <inttypes.h>

#include "engine/patch.h"

void patch_list_set_state(struct patch_list *list, struct patch *patch, enum patch_state state)
{
	patch->removed = state == PATCH_REMOVED;
	if (patch->wait && patch->removed)
		wait_release(list, patch);
	for (size_t i = 0; i < patch->binding_count; i++)
		patch->bindings[i].state = state;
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
		for (struct range *range = NULL; patch_next_range(patch, &range);)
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
				   bool whole_function, bool is_lasting)
{
	for (size_t i = list->count; i--;) {
		if (is_lasting && list->items[i].temporary)
			continue;
		struct span allocation = patch_allocation(&list->items[i]);
		if (address >= allocation.start && address < allocation.end)
			return &list->items[i];
		for (struct range *range = NULL; patch_next_range(&list->items[i], &range);) {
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
	return newest_around(list, address, false, false);
}

const struct patch **patch_list_by_instruction(const struct patch_list *list,
					       const struct function *function)
{
	const struct patch **newest =
		xcalloc(function->elf.size / INSTRUCTION_SIZE, sizeof(struct patch *));
	for (const struct patch *patch = list->items; patch < list->items + list->count; patch++)
		for (struct range *range = NULL; patch_next_range(patch, &range);)
			for (uint64_t at = range->offset;
			     range_is_in(range, function) &&
			     at < MIN(range->offset + range->size, function->elf.size);
			     at += INSTRUCTION_SIZE)
				newest[at / INSTRUCTION_SIZE] = patch;
	return newest;
}

struct patch *patch_list_near(const struct patch_list *list, uint64_t address)
{
	return newest_around(list, address, true, false);
}

struct patch *patch_list_lasting_near(const struct patch_list *list, uint64_t address)
{
	return newest_around(list, address, true, true);
}

struct patch *patch_list_replacing(const struct patch_list *list, const struct function *function,
				   uint64_t offset)
{
	const struct cubin_callee *callee = cubin_callee_at(&function->elf, offset);
	for (size_t i = list->count; list->elaborate && i--;) {
		struct patch *patch = &list->items[i];
		for (struct range *range = NULL;
		     patch->replacement && patch_next_range(patch, &range);)
			if (range_is_in(range, function) &&
			    (!range->offset || (callee && range->offset == callee->offset)))
				return patch;
	}
	return NULL;
}

struct patch *patch_list_redirecting(const struct patch_list *list, const struct function *function)
{
	for (size_t i = function->module->is_redirects ? list->count : 0; i--;) {
		const struct binding *binding = patch_redirect(&list->items[i]);
		if (binding && binding->rule.module_id == function->module->info.id &&
		    (!function->elf.is_kernel || binding->rule.address == function->elf.address))
			return &list->items[i];
	}
	return NULL;
}

bool patch_list_strands(const struct patch_list *list, const struct function *function)
{
	return function->module->is_redirects && !patch_list_redirecting(list, function);
}

bool patch_list_has_edits(const struct patch_list *list, const struct function *function)
{
	for (const struct patch *patch = list->items; patch < list->items + list->count; patch++)
		for (struct range *range = NULL;
		     !patch->replacement && patch_next_range(patch, &range);)
			if (range_is_in(range, function))
				return true;
	return false;
}

struct patch *patch_list_probing(const struct patch_list *list, const struct function *function,
				 uint64_t offset)
{
	for (struct patch *patch = list->items;
	     list->elaborate && patch < list->items + list->count; patch++)
		for (struct range *range = NULL; patch->probe && patch_next_range(patch, &range);)
			if (range_is_in(range, function) &&
			    (offset == ANY_OFFSET || offset - range->offset < INSTRUCTION_SIZE))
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
	if (patch_list_strands(list, function))
		return error_new(ERR_NO_KERNEL,
				 "this copy of %s came with a replacement, and no launch leads to "
				 "it; cudaliv kernels lists the kernels that run",
				 function_demangled(function));
	patch = patch_list_replacing(list, function, offset);
	if (!patch)
		return NULL;
	if (patch_redirect(patch))
		return error_new(
			ERR_OVERLAP,
			"patch %u has replaced this code of %s, which no longer runs; give "
			"its name or %#" PRIx64 " for the new code, or revert that patch",
			patch->id, function_demangled(function),
			patch_redirect(patch)->rule.address);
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
		if (patch->removed) {
			patch_free(patch);
			continue;
		}
		list->settled += list->settled == kept && patch_state(patch) < PATCH_APPLYING;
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

void wait_add_outcome(struct patch_list *patches, struct patch *patch, struct wait_outcome outcome)
{
	struct patch *bound = patch_list_find(patches, outcome.patch);
	*APPEND(patch->wait->outcomes, patch->wait->outcome_count) = outcome;
	if (bound)
		bound->parent = patch->id;
}

void wait_release(struct patch_list *patches, const struct patch *patch)
{
	patches->waits_changed = true;
	for (size_t i = 0; i < patches->count; i++)
		if (patches->items[i].parent == patch->id)
			patches->items[i].parent = 0;
}
