#include "change/export.h"

#include "editor/fold.h"
#include "engine/transfer.h"

/* The edited functions of each entry of a patch set. */
struct folds {
	struct revisions *items;
	size_t count;
};

static void folds_free(struct folds *folds)
{
	for (size_t i = 0; i < folds->count; i++)
		revisions_free(&folds->items[i]);
	free(folds->items);
}

static struct error *check_chosen(const struct patch_list *patches, const struct id_list *chosen)
{
	const struct patch *end = patches->items + patches->count;
	for (const struct patch *redirect = patches->items; chosen && redirect < end; redirect++) {
		if (!patch_redirect(redirect) || id_list_has(chosen, redirect->id))
			continue;
		for (const struct patch *patch = redirect + 1; patch < end; patch++)
			if (!patch->probe && patch_depends_on(patch, redirect) &&
			    id_list_has(chosen, patch->id))
				return error_new(
					ERR_INVALID_PARAMS,
					"patch %u changes the new code of patch %u, which no "
					"other process has; export both",
					patch->id, redirect->id);
	}
	return NULL;
}

struct error *change_export(struct program *program, const struct id_list *chosen,
			    struct patchset *ret)
{
	CLEANUP(folds_free) struct folds folds = { 0 };
	TRY(check_chosen(&program->patches, chosen));
	TRY(patchset_export(program, chosen, ret));
	for (size_t i = 0; i < ret->count; i++) {
		const struct patch *patch =
			patch_list_find(&program->patches, ret->entries[i].patch);
		struct revisions *edited = APPEND(folds.items, folds.count);
		if (patch && patch_redirect(patch))
			TRY(fold_open(program, patch, chosen, edited));
	}
	for (size_t i = 0; i < folds.count; i++) {
		if (!folds.items[i].count)
			continue;
		program_end(program);
		TRY(error_prefix(fold_into(&folds.items[i], &program->patches,
					   &ret->entries[i].replacement->cubin),
				 "cannot export the edits to the new code of patch %u: ",
				 ret->entries[i].patch));
	}
	return NULL;
}
