#include "methods/unsaved.h"

#include <time.h>
#include <unistd.h>

#include "base/file.h"
#include "change/targets.h"
#include "engine/transfer.h"
#include "methods/patchfile.h"
#include "proto/patch_file.h"

char *unsaved_folder(void)
{
	autofree char *state = folder_of_state();
	return xasprintf("%s/unsaved", state);
}

static struct error *store(const struct target *target, const struct patchset *set,
			   struct words *kept)
{
	char when[32];
	strftime(when, sizeof when, "%Y%m%d-%H%M%S",
		 localtime_r(&(time_t){ time(NULL) }, &(struct tm){ 0 }));
	autofree char *folder = unsaved_folder();
	autofree char *path = xasprintf("%s/%s-%d-%d-%.150s.json", folder, when, getpid(),
					target->pid, basename(target->command));
	autojson json_t *file = patchfile_write(set);
	TRY(folder_make_private(folder));
	TRY(patch_file_store(path, file));
	words_add(kept, "%s", path);
	return NULL;
}

static struct error *keep(struct target *target, struct words *kept)
{
	CLEANUP(patchset_free) struct patchset set = { 0 };
	struct program *program = &target->program;
	if (target->removed || !patch_list_first_unsaved(&program->patches))
		return NULL;
	autofree struct error *err = program_begin(program);
	if (!err)
		err = patchset_export(program, NULL, &set);
	program_end(program);
	/* Patches that cancel out leave nothing to keep. */
	if (err)
		return err->code == ERR_NO_PATCH ? NULL : TAKE(err);
	TRY(store(target, &set, kept));
	for (size_t i = 0; i < program->patches.count; i++)
		program->patches.items[i].saved = true;
	return NULL;
}

struct error *unsaved_keep_all(struct words *kept, struct words *busy)
{
	struct target **list;
	struct error *err = NULL;
	size_t count = targets_list(&list);
	for (size_t i = 0; i < count; i++) {
		struct target *target = list[i];
		if (!target_is_file(target))
			continue;
		if (!target_try_lock(target)) {
			words_add(busy, "%s", target->command);
			continue;
		}
		err = error_first(err, error_prefix(keep(target, kept),
						    "cannot keep the unsaved patches of %s: ",
						    target->command));
		target_unlock(target);
	}
	targets_unlist(list, count);
	return err;
}
