#include "change/bind.h"

#include <inttypes.h>

#include "base/cancel.h"
#include "change/apply.h"
#include "change/replace.h"
#include "linker/preview.h"

/*
 * One waiting patch and one loaded copy of its kernel. The patch is held by id, since the catalog
 * and the list of patches may change meanwhile.
 */
struct encounter {
	struct target *target;
	uint32_t id;
	struct loaded_copy loaded_copy;
	char *title;
};

static void encounter_free(struct encounter *encounter)
{
	loaded_copy_free(&encounter->loaded_copy);
	free(encounter->title);
}

static struct error *keep_lock(struct program_lock *lock)
{
	(void)lock;
	return NULL;
}

static void keep_lock_still(struct program_lock *lock)
{
	(void)lock;
}

static struct error *check_nothing(struct replace *replace)
{
	(void)replace;
	return NULL;
}

static void log_line(const struct encounter *encounter, const char *text)
{
	autofree char *safe = printable(text, true);
	fprintf(stderr, "cudalived: process %d, patch %u: %s\n", encounter->target->pid,
		encounter->id, safe);
}

static void log_warnings(const struct encounter *encounter, const struct project *project)
{
	for (size_t i = 0; i < project->warnings.count; i++)
		log_line(encounter, project->warnings.items[i]);
}

/* A kernel that is chosen with --from cannot replace several differently named functions. */
static struct error *check_unambiguous(const struct patchset_entry *entry,
				       const struct catalog *catalog)
{
	autofree struct function **found = NULL;
	size_t count = *entry->replacement->from ? entry_list_namesakes(entry, catalog, &found) : 0;
	return functions_check_one_name(entry->name, found, count);
}

static struct error *bind_by_name(const struct encounter *encounter, struct request *request)
{
	const struct patchset_entry *entry = encounter->loaded_copy.set.entries;
	const struct function *function = encounter->loaded_copy.function;
	const char *from = entry->replacement->from;
	autofree char *name = xstrdup(function->elf.name);
	CLEANUP(build_free) struct build build = { 0 };
	CLEANUP(replace_free)
	struct replace replace = { { &build, name, *from ? from : NULL },
				   project_for(request),
				   .check = check_nothing };
	replace.project.settings.only = entry->only;
	replace.project.settings.waits = true;
	TRY(check_unambiguous(entry, &request->lock.program->catalog));
	TRY(preview_open(entry, function->module, &build, &replace.project.settings));
	TRY(change_replace(request, &replace));
	log_warnings(encounter, &replace.project);
	return replace.project.job_count
		       ? NULL
		       : error_new(ERR_AMBIGUOUS, "the program has several of that name; pick one "
						  "with cudaliv replace ADDRESS FILE");
}

static struct error *bind_copy(const struct encounter *encounter, bool is_idle)
{
	struct target *target = encounter->target;
	const struct patchset *set = &encounter->loaded_copy.set;
	struct request request = { { &target->program, keep_lock, keep_lock_still,
				     .is_held = true },
				   target,
				   { .now = is_idle, .timeout_ms = DEFAULT_TIMEOUT_MS } };
	if (entry_is_by_name(set->entries))
		return bind_by_name(encounter, &request);
	CLEANUP(project_free) struct project project = project_for(&request);
	TRY(change_apply(&request, set, &project, &(struct edit_result){ 0 }));
	log_warnings(encounter, &project);
	return NULL;
}

static bool has_newer_replacement(const struct encounter *encounter)
{
	const struct patch *patch = patch_list_replacing(&encounter->target->program.patches,
							 encounter->loaded_copy.function, 0);
	return patch && patch->id > encounter->id && !patch->parent;
}

/*
 * Skips a copy that has a newer replacement. Only verifying the code shows whether that replacement
 * was in a module that has since been unloaded.
 */
static struct error *bind_unless_replaced(const struct encounter *encounter, bool is_idle)
{
	if (has_newer_replacement(encounter))
		TRY(program_verify(&encounter->target->program));
	return has_newer_replacement(encounter) ? NULL : bind_copy(encounter, is_idle);
}

static void note(const struct encounter *encounter, struct wait_outcome outcome)
{
	struct program *program = &encounter->target->program;
	if (outcome.failure)
		log_line(encounter, outcome.failure);
	wait_note(program, patch_list_find(&program->patches, encounter->id), outcome);
}

static char *describe_failure(const struct encounter *encounter, const struct error *err,
			      uint64_t launches)
{
	if (err && error_exit_status(err->code) == EXIT_STATE_UNKNOWN)
		return xasprintf("%s may run its old code: %s", encounter->title, err->message);
	if (err)
		return xasprintf("%s runs its old code: %s", encounter->title, err->message);
	return launches ? xasprintf("%s ran its old code in %" PRIu64
				    " or more launches, before the daemon could bind it",
				    encounter->title, launches)
			: NULL;
}

static void meet(struct encounter *encounter, bool are_held)
{
	const struct patch_list *patches = &encounter->target->program.patches;
	struct function *function = encounter->loaded_copy.function;
	struct wait_outcome outcome = { copy_id_of(function) };
	uint32_t last_id = patches->last_id;
	uint64_t launches = function->launches;
	if (!encounter->loaded_copy.set.count) {
		note(encounter, loaded_copy_as_outcome(&encounter->loaded_copy));
		return;
	}
	encounter->title = stable_name(function->elf.name);
	autofree struct error *err = bind_unless_replaced(encounter, are_held && !launches);
	if (patches->last_id > last_id && patch_list_find(patches, patches->last_id))
		outcome.patch = patches->last_id;
	/* A cancelled binding is not recorded, so the next attach tries this copy again. */
	if (err && !outcome.patch && cancel_requested())
		return;
	outcome.failure = describe_failure(encounter, err, outcome.patch ? launches : 0);
	note(encounter, outcome);
}

/*
 * Finds a loaded copy that a waiting patch has not handled yet, trying older patches first. Leaves
 * the encounter's function NULL if there is none.
 */
static struct error *find_encounter(struct encounter *ret)
{
	struct program *program = &ret->target->program;
	TRY(program_begin(program));
	for (size_t i = 0; i < program->patches.count && !ret->loaded_copy.function; i++) {
		struct patch *patch = &program->patches.items[i];
		if (!patch->wait)
			continue;
		ret->id = patch->id;
		wait_prune(patch->wait, &program->catalog);
		TRY(wait_find_copy(patch->wait, program, &ret->loaded_copy));
	}
	return NULL;
}

static void note_blindness(struct target *target, const struct error *err)
{
	const struct patch_list *patches = &target->program.patches;
	for (size_t i = 0; i < patches->count; i++) {
		const struct wait *wait = patches->items[i].wait;
		if (wait && !wait_find_outcome(wait, &(struct copy_id){ 0 }))
			note(&(struct encounter){ target, patches->items[i].id },
			     (struct wait_outcome){
				     .failure =
					     xasprintf("a kernel may run its old code, since the "
						       "program's kernels could not be listed: %s",
						       err->message) });
	}
}

void bind_waiting(struct target *target, bool are_held)
{
	for (bool goes_on = true; goes_on && !cancel_requested(); program_end(&target->program)) {
		CLEANUP(encounter_free) struct encounter encounter = { target };
		autofree struct error *err = find_encounter(&encounter);
		goes_on = !err && encounter.loaded_copy.function;
		if (goes_on)
			meet(&encounter, are_held);
		else if (err && err->code != ERR_EXITED && !cancel_requested())
			note_blindness(target, err);
	}
}
