#include "engine/substitute.h"

#include <time.h>

#include "engine/commit.h"
#include "engine/redirects.h"
#include "engine/temporary.h"

void substitution_free(struct substitution *item)
{
	replacement_destroy(item->replacement);
	for (size_t i = 0; i < item->entry_jump_count; i++)
		free(item->entry_jumps[i].site.name);
	free(item->entry_jumps);
	for (size_t i = 0; item->variables && i < item->variable_count; i++)
		free(item->variables[i].name);
	free(item->variables);
	free(item->kernels);
}

bool substitution_differs(const struct substitution *item)
{
	for (size_t i = 0; i < item->entry_jump_count; i++)
		if (item->entry_jumps[i].destination)
			return true;
	return false;
}

static bool supersedes(const struct substitution *item, const struct patch *patch)
{
	if (!patch->replacement || patch_is_gone(patch))
		return false;
	for (const struct entry_jump *entry_jump = item->entry_jumps;
	     entry_jump < item->entry_jumps + item->entry_jump_count; entry_jump++)
		for (struct range *range = NULL; patch_next_range(patch, &range);)
			if (range->site.address == entry_jump->site.address &&
			    (!range->offset || range->offset == entry_jump->offset ||
			     strcmp(patch->replacement->name, item->replacement->name) == 0))
				return true;
	return false;
}

/*
 * A draft has one allocation, for one GPU. The allocation for any other GPU becomes the annex of
 * the first function copy that jumps to it.
 */
static void add_filling(struct draft *draft, struct function_copy *copy,
			const struct filling *filling)
{
	if (!draft->content) {
		draft->allocation = filling->allocation;
		draft->content = filling->content;
	}
	bool added = draft->content == filling->content;
	for (size_t i = 0; !added && i < draft->copy_count; i++)
		added = draft->copies[i]->annex == filling->content;
	if (!added) {
		copy->allocation = filling->allocation;
		copy->annex = filling->content;
	}
}

static struct error *open_entry_jump(struct draft *draft, const struct entry_jump *entry_jump,
				     const struct substitution *item, struct patch *patch)
{
	struct function *function = catalog_at(&draft->program->catalog, entry_jump->site.address);
	struct function_copy *copy;
	if (!site_is(&entry_jump->site, function) ||
	    function->module->info.id != entry_jump->site.module_id)
		return error_new(
			ERR_MODULE_GONE,
			"the module was unloaded while its new code was being made; try again");
	if (item->is_redirect) {
		draft_raise_rule(draft, patch_bind_rule(patch, function, &item->rule), item->patch);
		return NULL;
	}
	TRY(draft_function_copy(draft, function, &copy));
	function_copy_put_jump(copy, entry_jump->offset, entry_jump->destination, patch);
	add_filling(draft, copy, item->filling);
	return NULL;
}

static struct error *draft_patches(struct draft *draft, struct substitutions *list,
				   struct patch_list *fresh)
{
	for (size_t n = 0; n < list->count; n++) {
		struct substitution *item = list->items[n];
		if (!substitution_differs(item))
			continue;
		struct patch *patch = APPEND(fresh->items, fresh->count);
		item->patch = draft->program->patches.last_id + (uint32_t)fresh->count;
		*patch = (struct patch){ .time = time(NULL),
					 .replacement = TAKE(item->replacement) };
		for (size_t i = 0; i < item->entry_jump_count; i++)
			if (item->entry_jumps[i].destination)
				TRY(open_entry_jump(draft, &item->entry_jumps[i], item, patch));
		struct binding *binding = patch_bind(patch, item->entry_jumps->site.device,
						     item->entry_jumps->site.module_id);
		binding->allocation = item->allocation;
		binding->kernels = TAKE(item->kernels);
		binding->kernel_count = item->kernel_count;
		binding->variables = TAKE(item->variables);
		binding->variable_count = item->variable_count;
		draft_wait_for_launches(draft, binding);
	}
	return NULL;
}

/* A timer's probe under an entry jump could not be reverted, so the replacement ends that
 * measurement. */
static struct error *evict_timers(struct program *program, const struct substitutions *list,
				  const struct change_options *options)
{
	autofree uint32_t *ids = NULL;
	size_t count = 0;
	for (size_t n = 0; program->patches.timers && n < list->count; n++) {
		const struct substitution *item = list->items[n];
		for (const struct entry_jump *entry_jump = item->entry_jumps;
		     entry_jump < item->entry_jumps + item->entry_jump_count; entry_jump++) {
			const struct patch *patch = patch_list_at(
				&program->patches, entry_jump->site.address + entry_jump->offset);
			if (entry_jump->destination && !item->is_redirect && patch &&
			    patch->temporary)
				*APPEND(ids, count) = patch->id;
		}
	}
	if (!count)
		return NULL;
	TRY(temporaries_revert(program, &(struct id_list){ ids, count }, options));
	return program_begin(program);
}

struct error *substitute(struct program *program, struct substitutions *list,
			 const struct change_options *options, struct id_list *superseded,
			 struct commit_result *result)
{
	struct patch_list *patches = &program->patches;
	CLEANUP(draft_free) struct draft draft = { .program = program };
	CLEANUP(patch_list_free) struct patch_list fresh = { 0 };
	TRY(evict_timers(program, list, options));
	TRY(program_verify(program));
	for (size_t p = 0; p < patches->count; p++)
		for (size_t i = 0; i < list->count; i++)
			if (supersedes(list->items[i], &patches->items[p]) &&
			    !id_list_has(superseded, patches->items[p].id))
				*APPEND(superseded->ids, superseded->count) = patches->items[p].id;
	for (size_t p = 0, count = superseded->count; p < patches->count; p++)
		for (size_t i = 0; i < count; i++)
			if (patch_depends_on(&patches->items[p],
					     patch_list_find(patches, superseded->ids[i])) &&
			    !id_list_has(superseded, patches->items[p].id))
				*APPEND(superseded->ids, superseded->count) = patches->items[p].id;
	TRY(revert_draft(&draft, superseded));
	TRY(draft_patches(&draft, list, &fresh));
	return revert_and_apply(&draft, superseded, &fresh, options, result);
}
