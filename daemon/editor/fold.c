#include "editor/fold.h"

#include "editor/capsule.h"
#include "editor/flatten.h"

static bool is_chosen_edit(const struct patch *patch, const struct id_list *chosen)
{
	return !patch->replacement && !patch->probe && !patch->temporary &&
	       id_list_has(chosen, patch->id);
}

static bool has_chosen_edit(const struct patch_list *patches, const struct id_list *chosen,
			    const struct function *function)
{
	for (const struct patch *patch = patches->items; patch < patches->items + patches->count;
	     patch++)
		for (struct range *range = NULL;
		     is_chosen_edit(patch, chosen) && patch_next_range(patch, &range);)
			if (range_is_in(range, function))
				return true;
	return false;
}

static void keep_chosen(const struct patch_list *patches, const struct id_list *chosen,
			const struct function *function, uint8_t *code)
{
	for (size_t i = patches->count; i--;)
		for (struct range *range = NULL; patch_next_range(&patches->items[i], &range);)
			if (range_is_in(range, function))
				memcpy(code + range->offset, range->before, range->size);
	for (const struct patch *patch = patches->items; patch < patches->items + patches->count;
	     patch++)
		for (struct range *range = NULL;
		     is_chosen_edit(patch, chosen) && patch_next_range(patch, &range);)
			if (range_is_in(range, function))
				memcpy(code + range->offset, range->after, range->size);
}

struct error *fold_check(const struct patch *redirect)
{
	if (is_redirects_image(&redirect->replacement->cubin))
		return error_new(
			ERR_UNSAFE,
			"the journal with the cubin of patch %u was lost, and the code that "
			"runs has this process's addresses; replace the kernel from its "
			"source again",
			redirect->id);
	return NULL;
}

struct error *fold_open(struct program *program, const struct patch *redirect,
			const struct id_list *chosen, struct revisions *ret)
{
	const struct module *module =
		catalog_module(&program->catalog, patch_redirect(redirect)->rule.module_id);
	for (size_t i = 0; module && i < module->function_count; i++) {
		struct function *function = &module->functions[i];
		if (!has_chosen_edit(&program->patches, chosen, function))
			continue;
		struct revision *revision = APPEND(ret->items, ret->count);
		TRY(revision_open(program, function, revision));
		keep_chosen(&program->patches, chosen, function, revision->resident.data);
	}
	return ret->count ? fold_check(redirect) : NULL;
}

struct error *fold_into(struct revisions *revisions, const struct patch_list *patches,
			struct bytes *cubin)
{
	if (revisions->count)
		TRY(capsule_remove(cubin, &(bool){ 0 }));
	for (size_t i = 0; i < revisions->count; i++) {
		TRY(revision_read(&revisions->items[i]));
		TRY(flatten_into(&revisions->items[i], patches, cubin, &(const char *){ 0 }));
	}
	return NULL;
}
