#include "prober/probe_set.h"

#include <time.h>

#include "engine/temporary.h"

void probe_set_free(struct probe_set *probe_set)
{
	payload_free(&probe_set->payload);
	free(probe_set->sites);
}

struct error *probe_set_find_allocation(struct probe_set *probe_set, struct program_lock *lock)
{
	TRY(lock_acquire(lock));
	return allocation_find(lock->program, probe_set->payload.device,
			       payload_next(&probe_set->payload), NULL, 0, &probe_set->allocation);
}

static struct error *put_site(const struct probe_set *probe_set, const struct probe_set_site *site,
			      struct program_lock *lock, struct draft *draft, struct patch *patch)
{
	const struct allocation *allocation = &probe_set->allocation;
	struct function *function = catalog_at(&lock->program->catalog, site->function);
	struct function_copy *copy = NULL;
	if (function && function->elf.address == site->function &&
	    site->offset < function->elf.size)
		TRY(draft_function_copy(draft, function, &copy));
	if (!copy || word_load(copy->wanted + site->offset) != site->word)
		return lock_stale(lock, ERR_MISMATCH, "kernel");
	struct binding *binding =
		function_copy_put_jump(copy, site->offset, allocation->address + site->code, patch);
	binding->allocation =
		(struct span){ allocation->address, allocation->address + allocation->size };
	binding->ring = probe_set->shared;
	return NULL;
}

struct error *probe_set_lay(const struct probe_set *probe_set, struct program_lock *lock,
			    const struct change_options *options, struct id_list *patches)
{
	struct program *program = lock->program;
	CLEANUP(draft_free)
	struct draft draft = { program, .is_probe_set = true, .allocation = probe_set->allocation };
	CLEANUP(patch_list_free) struct patch_list fresh = { 0 };
	autofree uint8_t *content = xcalloc(probe_set->allocation.size, 1);
	draft.content =
		memcpy(content, probe_set->payload.content.data, probe_set->payload.content.size);
	struct patch *patch = APPEND(fresh.items, fresh.count);
	struct probe probe = { xstrdup(""), xstrdup(""), xstrdup(probe_set->command) };
	*patch = (struct patch){ .time = time(NULL),
				 .temporary = true,
				 .relies_on_code = probe_set->relies_on_code,
				 .probe = xmemdup(&probe, sizeof probe) };
	TRY(lock_begin(lock));
	TRY(allocation_check(lock, &probe_set->allocation));
	for (size_t i = 0; i < probe_set->site_count; i++)
		TRY(put_site(probe_set, &probe_set->sites[i], lock, &draft, patch));
	uint32_t id = program->patches.last_id + 1;
	struct error *err = revert_and_apply(&draft, &(struct id_list){ 0 }, &fresh, options,
					     &(struct commit_result){ 0 });
	if (patch_list_find(&program->patches, id)) {
		*APPEND(patches->ids, patches->count) = id;
		program->patches.timers++;
	}
	return err;
}

struct error *probe_sets_check(struct program *program, struct id_list *patches)
{
	for (size_t i = patches->count; i--;) {
		struct patch *patch = patch_list_find(&program->patches, patches->ids[i]);
		if (!patch)
			return error_new(ERR_NO_PATCH,
					 "another command has reverted patch %u, by which the "
					 "kernels were watched; start again",
					 patches->ids[i]);
		if (!i || !patch_is_gone(patch))
			continue;
		program_note_state(program, patch, PATCH_REMOVED);
		program->patches.timers--;
		memmove(patches->ids + i, patches->ids + i + 1,
			(--patches->count - i) * sizeof *patches->ids);
	}
	return NULL;
}

struct error *probe_sets_take_off(struct program_lock *lock, struct id_list *patches,
				  const struct change_options *options)
{
	if (!patches->count)
		return NULL;
	struct error *err =
		error_prefix(temporaries_withdraw(lock, patches, options),
			     "the probes from patch %u on may still be in place: ", *patches->ids);
	if (lock->is_held)
		lock->program->patches.timers -= (unsigned)patches->count;
	patches->count = 0;
	return err;
}
