#include "engine/temporary.h"

#include "base/cancel.h"
#include "engine/redirects.h"

static bool is_in_force(const struct patch *patch)
{
	return patch->temporary && patch_state(patch) == PATCH_APPLIED;
}

static bool changes(const struct function_copy *copy, uint64_t offset, uint64_t size)
{
	return memcmp(copy->resident + offset, copy->wanted + offset, size) != 0;
}

struct error *temporaries_check(const struct draft *draft)
{
	const struct patch_list *list = &draft->program->patches;
	for (const struct patch *patch = list->items;
	     list->timers && patch < list->items + list->count; patch++)
		for (struct range *range = NULL;
		     is_in_force(patch) && patch_next_range(patch, &range);)
			for (size_t i = 0; i < draft->copy_count; i++)
				if (range_is_in(range, draft->copies[i]->function) &&
				    (patch->relies_on_code && !draft->is_probe_set
					     ? changes(draft->copies[i], 0,
						       draft->copies[i]->function->elf.size)
					     : changes(draft->copies[i], range->offset,
						       range->size)))
					return error_new(
						ERR_BUSY,
						"cudaliv time, compare, nan or catch is using this "
						"code of %s, as patch %u; wait for its end, or "
						"interrupt it",
						function_demangled(draft->copies[i]->function),
						patch->id);
	return NULL;
}

void draft_count_changes(const struct draft *draft)
{
	for (size_t i = 0; draft->program->patches.timers && i < draft->redirected_count; i++) {
		struct function *kernel =
			catalog_at(&draft->program->catalog, draft->redirected[i]);
		if (kernel)
			kernel->changes++;
	}
	for (size_t i = 0; draft->program->patches.timers && i < draft->copy_count; i++) {
		struct function *function = draft->copies[i]->function;
		if (changes(draft->copies[i], 0, function->elf.size))
			++*(function->elf.is_kernel ? &function->changes
						    : &function->module->changes);
	}
}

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
		/* Should this fail, the agent resumes it once it is dismissed. */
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
	/* A detach reverts them itself. */
	if (err && err->code == ERR_NOT_ATTACHED)
		free(TAKE(err));
	if (err)
		err->code = ERR_STATE_UNKNOWN;
	return err;
}
