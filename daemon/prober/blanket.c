#include "prober/blanket.h"

#include <time.h>

#include "engine/temporary.h"

void blanket_free(struct blanket *blanket)
{
	payload_free(&blanket->payload);
	free(blanket->sites);
}

struct error *blanket_find_room(struct blanket *blanket, struct program_lock *lock)
{
	TRY(lock_acquire(lock));
	return room_find(lock->program, blanket->payload.device, payload_next(&blanket->payload),
			 NULL, 0, &blanket->room);
}

static struct error *put_site(const struct blanket *blanket, const struct blanket_site *site,
			      struct program_lock *lock, struct draft *draft, struct patch *patch)
{
	const struct room *room = &blanket->room;
	struct function *function = catalog_at(&lock->program->catalog, site->function);
	struct sheet *sheet = NULL;
	if (function && function->elf.address == site->function &&
	    site->offset < function->elf.size)
		TRY(draft_sheet(draft, function, &sheet));
	if (!sheet || word_load(sheet->wanted + site->offset) != site->word)
		return lock_stale(lock, ERR_MISMATCH, "kernel");
	struct binding *binding =
		sheet_put_jump(sheet, site->offset, room->address + site->code, patch);
	binding->room = (struct span){ room->address, room->address + room->size };
	binding->ring = blanket->shared;
	return NULL;
}

struct error *blanket_lay(const struct blanket *blanket, struct program_lock *lock,
			  const struct change_options *options, struct id_list *patches)
{
	struct program *program = lock->program;
	CLEANUP(draft_free)
	struct draft draft = { program, .is_blanket = true, .room = blanket->room };
	CLEANUP(patch_list_free) struct patch_list fresh = { 0 };
	autofree uint8_t *content = xcalloc(blanket->room.size, 1);
	draft.content =
		memcpy(content, blanket->payload.content.data, blanket->payload.content.size);
	struct patch *patch = APPEND(fresh.items, fresh.count);
	struct probe probe = { xstrdup(""), xstrdup(""), xstrdup(blanket->command) };
	*patch = (struct patch){ .time = time(NULL),
				 .temporary = true,
				 .relies_on_code = blanket->relies_on_code,
				 .probe = xmemdup(&probe, sizeof probe) };
	TRY(lock_begin(lock));
	TRY(room_check(lock, &blanket->room));
	for (size_t i = 0; i < blanket->site_count; i++)
		TRY(put_site(blanket, &blanket->sites[i], lock, &draft, patch));
	uint32_t id = program->patches.last_id + 1;
	struct error *err = revert_and_apply(&draft, &(struct id_list){ 0 }, &fresh, options,
					     &(struct commit_result){ 0 });
	if (patch_list_find(&program->patches, id)) {
		*APPEND(patches->ids, patches->count) = id;
		program->patches.timers++;
	}
	return err;
}

struct error *blankets_check(struct program *program, struct id_list *patches)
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

struct error *blankets_take_off(struct program_lock *lock, struct id_list *patches,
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
