#include "change/apply.h"

#include "engine/transfer.h"
#include "linker/strategy.h"

/* A replacement in the patch file, and one loaded copy of the function that it replaces. */
struct match {
	const struct replacement *replacement;
	struct function *function; /* in the snapshot */
};

/* What one attempt has read of the program. */
struct attempt {
	struct match *matches;
	size_t match_count;
	/*
	 * The file's changes, and the revisions of their functions. Both are filled only if the
	 * file has inserted lines, which need an allocation in this process.
	 */
	struct draft foreign;
	struct revisions revisions;
};

static void attempt_free(struct attempt *attempt)
{
	free(attempt->matches);
	draft_free(&attempt->foreign);
	revisions_free(&attempt->revisions);
}

static struct error *resolve_replacement(const struct patchset_entry *entry,
					 struct snapshot *snapshot, struct attempt *attempt)
{
	autofree struct function **copies = NULL;
	size_t count = 0;
	if (!is_cubin(&entry->replacement->cubin))
		return error_new(ERR_BAD_FORMAT,
				 "the patch file's cubin for %s is damaged; export it again",
				 entry->replacement->name);
	TRY(patchset_find(entry, snapshot->lock->program, &copies, &count));
	for (size_t i = 0; i < count; i++) {
		struct function *function = snapshot_add_function(snapshot, copies[i]);
		TRY(snapshot_fetch(snapshot, function->module));
		*APPEND(attempt->matches, attempt->match_count) =
			(struct match){ entry->replacement, function };
	}
	return NULL;
}

static struct error *resolve(const struct patchset *set, struct snapshot *snapshot,
			     struct attempt *attempt)
{
	struct draft *foreign = &attempt->foreign;
	bool has_annexes = false;
	TRY(lock_begin(snapshot->lock));
	for (const struct patchset_entry *entry = set->entries; entry < set->entries + set->count;
	     entry++) {
		has_annexes |= !entry->replacement && entry->annex_count;
		if (entry->replacement && !snapshot->catalog.module_count)
			snapshot_add_all(snapshot);
		if (entry->replacement)
			TRY(resolve_replacement(entry, snapshot, attempt));
	}
	if (has_annexes)
		TRY(patchset_draft(set, foreign));
	for (size_t i = 0; i < foreign->copy_count; i++)
		TRY(revision_open(foreign->program, foreign->copies[i]->function,
				  APPEND(attempt->revisions.items, attempt->revisions.count)));
	return NULL;
}

static struct error *link_replacement(struct project *project, const struct match *match)
{
	const struct replacement *replacement = match->replacement;
	struct function *function = match->function;
	CLEANUP(build_free) struct build build = { 0 };
	struct bytes cubin = bytes_copy(replacement->cubin.data, replacement->cubin.size);
	TRY(build_take(&build, replacement->source, &cubin));
	const struct cubin_callee *callee = cubin_callee_named(&function->elf, replacement->name);
	struct subject subject = { function->module, callee ? callee->name : function->elf.name,
				   callee ? NULL : function };
	return project_add(project, &subject, &build, replacement->from, &replacement->shape);
}

static struct error *build_attempt(struct request *request, struct project *project,
				   struct attempt *attempt)
{
	struct revisions *list = &attempt->revisions;
	lock_release(&request->lock);
	for (size_t i = 0; i < attempt->match_count; i++)
		TRY(link_replacement(project, &attempt->matches[i]));
	for (size_t i = 0; i < list->count; i++) {
		const struct function_copy *copy = attempt->foreign.copies[i];
		TRY(revision_read(&list->items[i]));
		TRY(revision_import(&list->items[i], copy->wanted, copy->foreign,
				    copy->foreign_count));
	}
	if (!request->dry_run)
		TRY(revisions_place(&request->lock, list->items, list->count));
	TRY(project_resume(project));
	return project_check(project);
}

static struct error *commit_changes(struct request *request, const struct patchset *set,
				    const struct revisions *list, struct edit_result *ret)
{
	CLEANUP(draft_free) struct draft draft = { request->lock.program };
	if (list->count)
		return request->dry_run
			       ? NULL
			       : edit_commit_layouts(request, list->items, list->count, ret);
	TRY(lock_begin(&request->lock));
	TRY(patchset_draft(set, &draft));
	return edit_commit(request, &draft, ret);
}

/*
 * Installs the replacements, which are a second transaction. If that fails, reverts `earlier`, the
 * patch with the file's other changes.
 */
static struct error *install_or_undo(struct request *request, struct project *project,
				     uint32_t earlier)
{
	struct error *err = project_install(project, &request->options);
	if (!err || !earlier || error_exit_status(err->code) == EXIT_STATE_UNKNOWN)
		return err;
	autofree struct error *stuck = revert_in_command(
		request->lock.program, &(struct id_list){ &earlier, 1 }, &request->options);
	if (stuck)
		err->code = ERR_STATE_UNKNOWN;
	return stuck ? error_prefix(err,
				    "patch %u has the file's other changes, and stays: ", earlier)
		     : err;
}

static struct error *try_apply(struct request *request, const struct patchset *set,
			       struct project *project, struct edit_result *ret)
{
	CLEANUP(attempt_free) struct attempt attempt = { .foreign = { request->lock.program } };
	project_reset(project);
	TRY(resolve(set, &project->snapshot, &attempt));
	if (attempt.match_count || attempt.revisions.count)
		TRY(build_attempt(request, project, &attempt));
	TRY(commit_changes(request, set, &attempt.revisions, ret));
	if (!project->job_count)
		return NULL;
	return request->dry_run ? project_rehearse(project)
				: install_or_undo(request, project, ret->patch);
}

struct error *change_apply(struct request *request, const struct patchset *set,
			   struct project *project, struct edit_result *ret)
{
	struct error *err;
	/* The file's author has already passed or overridden the checks that --force skips. */
	project->settings.force = true;
	do
		err = try_apply(request, set, project, ret);
	while (project_should_retry(project, &err));
	return err;
}
