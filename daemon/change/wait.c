#include "change/wait.h"

#include <time.h>

#include "backend/arrivals.h"
#include "base/cancel.h"
#include "change/apply.h"
#include "change/bind.h"
#include "change/waiter.h"
#include "engine/commit.h"

void waiting_free(struct waiting *waiting)
{
	patch_list_free(&waiting->patches);
	outcome_free(&waiting->outcome);
}

struct error *waiting_check_agent(const struct request *request)
{
	struct target *target = request->target;
	waiter_tend(target);
	return live_await(target->live, &target->waiter.names);
}

/*
 * A device function cannot be waited for: the launches have its callers' names, and each caller may
 * need a patch of its own.
 */
static struct error *check_is_kernel(const struct patchset_entry *entry)
{
	const struct replacement *replacement = entry->replacement;
	CLEANUP(cubin_free) struct cubin cubin = { 0 };
	if (entry_is_by_name(entry))
		return NULL;
	TRY(error_prefix(
		cubin_parse(&replacement->cubin, &cubin),
		"the patch file's cubin for %s is damaged; export it again: ", replacement->name));
	const struct cubin_function *new = cubin_find(&cubin, replacement->from);
	if (new &&new->is_kernel && same_name(entry->name, replacement->name))
		return NULL;
	autofree char *name = stable_name(replacement->name);
	return error_new(
		ERR_INCOMPATIBLE,
		"%s is a device function, which has no launch to wait for; replace the "
		"kernels that call it, or apply the file without --wait once they have run",
		name);
}

static struct patchset *add_patch(struct patch_list *patches)
{
	struct patch *patch = APPEND(patches->items, patches->count);
	*patch = (struct patch){ .time = time(NULL), .wait = xcalloc(1, sizeof *patch->wait) };
	return &patch->wait->set;
}

/* Of several entries for one kernel, as from a process with several GPUs, the last counts. */
static bool is_repeated(const struct patchset *set, size_t index)
{
	const struct wait own = { { &set->entries[index], 1 } };
	while (++index < set->count)
		if (set->entries[index].replacement &&
		    wait_is_superseded(&own, &(struct patchset){ &set->entries[index], 1 }))
			return true;
	return false;
}

struct error *waiting_add(struct waiting *waiting, const struct patchset *set)
{
	struct patchset *own = NULL;
	for (size_t i = 0; i < set->count; i++) {
		if (set->entries[i].replacement)
			continue;
		own = own ? own : add_patch(&waiting->patches);
		*APPEND(own->entries, own->count) = patchset_entry_copy(&set->entries[i]);
	}
	for (size_t i = 0; i < set->count; i++) {
		if (!set->entries[i].replacement || is_repeated(set, i))
			continue;
		TRY(check_is_kernel(&set->entries[i]));
		own = add_patch(&waiting->patches);
		*APPEND(own->entries, own->count) = patchset_entry_copy(&set->entries[i]);
	}
	return NULL;
}

/* Marks the loaded copies as handled by the waiting patch, and adds their entries to `loaded`. */
static struct error *meet_loaded(struct program *program, struct wait *wait,
				 struct loaded_copy *loaded)
{
	for (;;) {
		CLEANUP(loaded_copy_free) struct loaded_copy loaded_copy = { 0 };
		TRY(wait_find_copy(wait, program, &loaded_copy));
		if (!loaded_copy.function)
			return NULL;
		*APPEND(wait->outcomes, wait->outcome_count) = loaded_copy_as_outcome(&loaded_copy);
		for (size_t i = 0; i < loaded_copy.set.count; i++)
			*APPEND(loaded->set.entries, loaded->set.count) =
				loaded_copy.set.entries[i];
	}
}

struct error *waiting_meet_loaded(struct request *request, struct waiting *waiting, bool *any)
{
	CLEANUP(loaded_copy_free) struct loaded_copy loaded = { 0 };
	TRY(lock_begin(&request->lock));
	for (size_t i = 0; i < waiting->patches.count; i++)
		TRY(meet_loaded(request->lock.program, waiting->patches.items[i].wait, &loaded));
	*any = loaded.set.count;
	return NULL;
}

static bool is_for(const struct patch *patch, const struct wait *wait, const struct copy_id *copy)
{
	if (!patch || !patch->replacement != !wait->set.entries->replacement)
		return false;
	for (struct range *range = NULL; patch_next_range(patch, &range);)
		if (!range->gone && range->site.address == copy->address)
			return true;
	return false;
}

/*
 * Finds the copy's patch: one that this change has made, or that a superseded waiting patch has
 * bound. Returns 0 if there is none.
 */
static uint32_t find_bound(const struct patch_list *patches, const struct wait *wait,
			   const struct copy_id *copy, const struct outcome *outcome)
{
	for (size_t i = patches->count; i--;) {
		const struct patch *patch = &patches->items[i];
		if ((id_list_has(&outcome->made, patch->id) ||
		     id_list_has(&outcome->superseded, patch->parent)) &&
		    is_for(patch, wait, copy))
			return patch->id;
	}
	return 0;
}

static struct error *commit_one(struct program *program, struct patch *fresh,
				const struct id_list *made, struct outcome *outcome)
{
	struct patch_list *patches = &program->patches;
	struct wait *wait = fresh->wait;
	size_t first = outcome->superseded.count, count = wait->outcome_count;
	TRY(program_record(program, fresh));
	struct patch *patch = &patches->items[patches->count - 1];
	autofree struct wait_outcome *outcomes = TAKE(wait->outcomes);
	wait->outcome_count = 0;
	*APPEND(outcome->made.ids, outcome->made.count) = patch->id;
	for (const struct patch *old = patches->items; old < patch; old++)
		if (old->wait && wait_is_superseded(old->wait, &wait->set))
			*APPEND(outcome->superseded.ids, outcome->superseded.count) = old->id;
	for (size_t i = 0; i < count; i++) {
		outcomes[i].patch = find_bound(patches, wait, &outcomes[i].copy,
					       &(struct outcome){ *made, outcome->superseded });
		wait_note(program, patch, outcomes[i]);
	}
	for (size_t i = first; i < outcome->superseded.count; i++)
		program_note_state(program, patch_list_find(patches, outcome->superseded.ids[i]),
				   PATCH_REMOVED);
	patch_list_sweep(patches);
	return NULL;
}

static struct error *commit(struct request *request, struct waiting *waiting,
			    const struct id_list *made)
{
	const struct error *untold = NULL;
	TRY(lock_acquire(&request->lock));
	for (size_t i = 0; i < waiting->patches.count; i++)
		TRY(commit_one(request->lock.program, &waiting->patches.items[i], made,
			       &waiting->outcome));
	waiter_tend(request->target);
	if (!request->target->waiter.runs || (untold = request->target->waiter.error))
		return error_new(ERR_NO_FAST_ROUTE,
				 "the waiting patch cannot hold back its kernel's first launch: %s",
				 untold ? untold->message : "no agent runs in the program");
	return NULL;
}

struct error *waiting_commit(struct request *request, struct waiting *waiting,
			     const struct id_list *made)
{
	if (!waiting->patches.count)
		return NULL;
	struct cancel_token *token = TAKE(cancel_token);
	struct error *err = commit(request, waiting, made);
	cancel_token = token;
	return made->count || waiting->outcome.made.count ? commit_half_done(err) : err;
}

struct error *change_apply_waiting(struct request *request, const struct patchset *set,
				   struct project *project, struct edit_result *edit,
				   struct waiting *ret)
{
	CLEANUP(loaded_copy_free) struct loaded_copy loaded = { 0 };
	CLEANUP(outcome_free) struct outcome outcome = { 0 };
	bool has_names = false;
	TRY(waiting_add(ret, set));
	TRY(lock_begin(&request->lock));
	for (size_t i = 0; i < ret->patches.count; i++) {
		struct wait *wait = ret->patches.items[i].wait;
		has_names |= entry_is_by_name(wait->set.entries);
		if (!entry_is_by_name(wait->set.entries))
			TRY(meet_loaded(request->lock.program, wait, &loaded));
	}
	if (loaded.set.count)
		TRY(change_apply(request, &loaded.set, project, edit));
	else
		edit->commit.flushed = true;
	if (request->dry_run)
		return NULL;
	outcome_add_project(&outcome, project);
	if (edit->patch)
		*APPEND(outcome.made.ids, outcome.made.count) = edit->patch;
	TRY(waiting_commit(request, ret, &outcome.made));
	if (has_names)
		bind_waiting(request->target, false);
	return NULL;
}
