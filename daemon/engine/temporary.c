#include "engine/temporary.h"

#include "base/cancel.h"
#include "engine/redirects.h"

static bool is_chosen(const struct patch *patch, const struct id_list *chosen)
{
	return patch->temporary && id_list_has(chosen, patch->id);
}

static struct error *revert_chosen(struct program *program, const struct id_list *chosen,
				   const struct change_options *options)
{
	struct patch_list *list = &program->patches;
	CLEANUP(revert_result_free) struct revert_result result = { 0 };
	autofree uint32_t *ids = NULL;
	size_t count = 0;
	TRY(program_begin(program));
	for (struct patch *patch = list->items; patch < list->items + list->count; patch++) {
		if (is_chosen(patch, chosen) && patch_is_gone(patch))
			program_note_state(program, patch, PATCH_REMOVED);
		else if (is_chosen(patch, chosen))
			*APPEND(ids, count) = patch->id;
	}
	patch_list_sweep(list);
	return revert_patches(program, &(struct id_list){ ids, count }, options, &result);
}

struct error *temporaries_revert(struct program *program, const struct id_list *chosen,
				 const struct change_options *options)
{
	bool any = false;
	for (const struct patch *patch = program->patches.items;
	     patch < program->patches.items + program->patches.count; patch++) {
		any |= is_chosen(patch, chosen);
		/* If this fails, the agent resumes the redirect when the agent is dismissed. */
		if (!chosen && patch_state(patch) == PATCH_APPLIED && patch_redirect(patch) &&
		    patch_redirect(patch)->rule.is_paused)
			free(redirect_pause(program, patch, false));
	}
	if (!any)
		return NULL;
	struct cancel_token *token = TAKE(cancel_token);
	struct error *err = revert_chosen(program, chosen, options);
	program_end(program);
	cancel_token = token;
	return err;
}

struct error *temporaries_revert_orphans(struct program *program,
					 const struct change_options *options)
{
	for (struct patch *patch = program->patches.items;
	     patch < program->patches.items + program->patches.count; patch++)
		patch->temporary =
			patch->probe && patch->binding_count && !patch->bindings->counters;
	return temporaries_revert(program, NULL, options);
}

struct error *temporaries_withdraw(struct program_lock *lock, const struct id_list *ids,
				   const struct change_options *options)
{
	struct cancel_token *token = TAKE(cancel_token);
	struct error *err = lock_acquire(lock);
	cancel_token = token;
	if (!err)
		err = temporaries_revert(lock->program, ids, options);
	/* A detach reverts the temporary patches itself. */
	if (err && err->code == ERR_NOT_ATTACHED)
		free(TAKE(err));
	if (err)
		err->code = ERR_STATE_UNKNOWN;
	return err;
}
