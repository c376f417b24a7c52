/*
 * Each kind of evidence keeps the candidates that it favours most, from the strongest kind to the
 * weakest. The choice is made once those that remain are copies of one kernel.
 */
#include "linker/namesakes.h"

#include <inttypes.h>

#include "linker/difference.h"
#include "linker/evidence.h"
#include "linker/fingerprint.h"
#include "linker/reshape.h"

struct candidate {
	const struct named *resident;
	struct subject subject;
	struct evidence evidence;
	struct digest code;
	uint64_t score;
	bool kept;
};

struct shortlist {
	struct project *project;
	const struct definitions *definitions;
	struct candidate *items, *end;
	bool by_name;
	bool proven;	  /* the origins have told the candidates apart */
	bool by_launches; /* only the launch counts have told the candidates apart */
};

#define FOR_EACH_KEPT(item, shortlist)                                                             \
	for (struct candidate * (item) = (shortlist)->items; (item) < (shortlist)->end; (item)++)  \
		if ((item)->kept)

void choice_free(struct choice *choice)
{
	free(choice->items);
}

static void keep_best(const struct shortlist *shortlist)
{
	uint64_t best = 0;
	FOR_EACH_KEPT (candidate, shortlist)
		best = MAX(best, candidate->score);
	FOR_EACH_KEPT (candidate, shortlist)
		candidate->kept = candidate->score == best;
}

static bool same_code(const struct candidate *one, const struct candidate *other)
{
	return !memcmp(&one->code, &other->code, sizeof one->code);
}

/* A static kernel that is written out in two files is two kernels, even with the same code. */
static bool are_copies(const struct candidate *one, const struct candidate *other)
{
	const struct module *a = one->subject.module, *b = other->subject.module;
	if (a->arch == b->arch && !same_code(one, other))
		return false;
	return !one->evidence.is_internal || one->evidence.is_shared ||
	       a->info.device != b->info.device ||
	       (one->evidence.file_fit && other->evidence.file_fit);
}

static bool is_settled(const struct shortlist *shortlist)
{
	FOR_EACH_KEPT (one, shortlist)
		for (const struct candidate *other = one + 1; other < shortlist->end; other++)
			if (other->kept && !are_copies(one, other))
				return false;
	return true;
}

static void weigh_origins(const struct shortlist *shortlist)
{
	FOR_EACH_KEPT (candidate, shortlist)
		candidate->score = (uint64_t)candidate->evidence.file_fit << 1 |
				   (candidate->evidence.same_id && !candidate->evidence.other_file);
	keep_best(shortlist);
}

/* Prefers a module that has more of the file's kernels, and no more kernels of other files. */
static void weigh_siblings(const struct shortlist *shortlist)
{
	FOR_EACH_KEPT (one, shortlist) {
		one->score = 1;
		FOR_EACH_KEPT (other, shortlist)
			if (other->evidence.known > one->evidence.known &&
			    other->evidence.unknown <= one->evidence.unknown)
				one->score = 0;
	}
	keep_best(shortlist);
}

/*
 * Whether the build's code for the candidate equals the patch's code, or the code as loaded if
 * `patch` is NULL.
 */
static bool builds_same(const struct shortlist *shortlist, const struct candidate *candidate,
			struct build *build, const struct patch *patch)
{
	bool differs = true;
	autofree struct error *unknown =
		subject_differs(shortlist->project, &candidate->subject, build, patch, &differs);
	return !unknown && !differs;
}

static void weigh_baseline(const struct shortlist *shortlist)
{
	struct build *baseline = shortlist->project->settings.baseline;
	FOR_EACH_KEPT (candidate, shortlist)
		candidate->score = baseline && builds_same(shortlist, candidate, baseline, NULL);
	keep_best(shortlist);
}

static bool was_replaced_from_file(const struct shortlist *shortlist,
				   const struct candidate *candidate)
{
	const struct patch *patch =
		subject_patch(&shortlist->project->snapshot.patches, &candidate->subject);
	return patch && path_fit(patch->replacement->source, shortlist->definitions->build->path) ==
				PATH_SAME;
}

/* A patch tells the file and not its flags, so it says nothing about variants of one file. */
static void weigh_patches(const struct shortlist *shortlist)
{
	FOR_EACH_KEPT (candidate, shortlist)
		candidate->score = candidate->evidence.is_internal &&
				   !candidate->evidence.is_shared &&
				   !candidate->evidence.file_fit && !candidate->evidence.same_id &&
				   was_replaced_from_file(shortlist, candidate);
	keep_best(shortlist);
}

static bool is_unchanged(const struct shortlist *shortlist, const struct candidate *candidate)
{
	const struct patch *patch =
		subject_patch(&shortlist->project->snapshot.patches, &candidate->subject);
	return builds_same(shortlist, candidate, shortlist->definitions->build, patch);
}

static void weigh_code(const struct shortlist *shortlist)
{
	FOR_EACH_KEPT (candidate, shortlist)
		candidate->score =
			is_unchanged(shortlist, candidate) ||
			builds_same(shortlist, candidate, shortlist->definitions->build, NULL);
	keep_best(shortlist);
}

/*
 * Drops variants that were never launched. Static kernels stay, since they may be another file's.
 */
static void weigh_use(const struct shortlist *shortlist)
{
	FOR_EACH_KEPT (candidate, shortlist)
		candidate->score = candidate->resident->loaded || candidate->evidence.is_internal;
	keep_best(shortlist);
}

static bool is_launched(const struct candidate *candidate)
{
	return candidate->subject.function && candidate->subject.function->launches;
}

/*
 * Launch counts decide only among variants: launches of a static kernel do not show that it comes
 * from this file.
 */
static void weigh_launches(const struct shortlist *shortlist)
{
	FOR_EACH_KEPT (candidate, shortlist)
		if (candidate->evidence.is_internal && candidate->evidence.file_fit != PATH_SAME)
			return;
	FOR_EACH_KEPT (one, shortlist) {
		one->score = 0;
		FOR_EACH_KEPT (other, shortlist)
			one->score |= is_launched(other) && same_code(one, other);
	}
	keep_best(shortlist);
}

/* A definition in a header is in the other files' modules too. */
static void take_back_copies(const struct shortlist *shortlist)
{
	for (struct candidate *other = shortlist->items; other < shortlist->end; other++)
		FOR_EACH_KEPT (one, shortlist)
			other->kept |= one->evidence.is_shared && same_code(one, other) &&
				       (!other->evidence.other_file || one->evidence.other_file);
}

static char *describe(const struct candidate *candidate)
{
	const struct subject *subject = &candidate->subject;
	autofree char *origin = evidence_describe(&candidate->evidence);
	char *text = candidate->resident->loaded ? xasprintf("%#" PRIx64, subject_address(subject))
						 : xstrdup("not loaded");
	append_text(&text, "  gpu %u", subject->module->info.device);
	if (subject->function)
		append_text(&text, "  %" PRIu64 " bytes  %u registers", subject->function->elf.size,
			    subject->function->elf.registers);
	append_text(&text, "  code %02x%02x%02x%s%s", candidate->code.bytes[0],
		    candidate->code.bytes[1], candidate->code.bytes[2], origin ? "  " : "",
		    origin ? origin : "");
	return text;
}

static char *list_candidates(const struct shortlist *shortlist, bool kept, const char *separator)
{
	enum { MOST_SHOWN = 12 };
	char *list = NULL;
	size_t count = 0;
	for (const struct candidate *item = shortlist->items; item < shortlist->end; item++) {
		if (item->kept != kept || count++ >= MOST_SHOWN)
			continue;
		autofree char *line = describe(item);
		append_text(&list, "%s%s", list ? separator : "", line);
	}
	if (count > MOST_SHOWN)
		append_text(&list, "%sand %zu more", separator, count - MOST_SHOWN);
	return list;
}

static struct error *refuse(const struct shortlist *shortlist)
{
	const char *path = shortlist->definitions->build->path;
	autofree char *list = list_candidates(shortlist, true, "\n  ");
	bool harmless = !shortlist->by_name;
	FOR_EACH_KEPT (candidate, shortlist)
		harmless = harmless && is_unchanged(shortlist, candidate);
	if (harmless)
		return NULL;
	return error_new(ERR_AMBIGUOUS,
			 "%s is not replaced: the program has several of that name, and nothing "
			 "tells which was compiled from %s; compare them with cudaliv disasm "
			 "ADDRESS, and pick one with cudaliv replace ADDRESS FILE:\n  %s",
			 shortlist->items->resident->stable, path, list);
}

/* Whether the resident function may come from another file, although this file defines its name. */
static bool may_be_foreign(const struct definitions *definitions, const struct named *resident,
			   bool is_internal)
{
	const struct named *definition = name_index_like(&definitions->names, resident);
	return is_internal || (definition && definition->succeeds &&
			       !reshape_states_args(definitions->build, definition->mangled));
}

/*
 * Drops the candidates that come from other files, even if none remains: the file's own function
 * may be in a module that CUDA has not loaded yet, or be inlined everywhere.
 */
static void drop_foreign(const struct shortlist *shortlist)
{
	FOR_EACH_KEPT (candidate, shortlist) {
		const struct evidence *evidence = &candidate->evidence;
		/*
		 * The file does not use this template instance, so the instance counts as the
		 * file's only with evidence.
		 */
		bool unproven = candidate->subject.instance && evidence->is_internal &&
				!evidence->is_shared && !evidence_is_close(evidence);
		candidate->kept = !may_be_foreign(shortlist->definitions, candidate->resident,
						  evidence->is_internal) ||
				  !(evidence_is_foreign(evidence) || unproven) ||
				  was_replaced_from_file(shortlist, candidate) ||
				  is_unchanged(shortlist, candidate);
	}
}

/*
 * When the user names the function, the file may be a copy or an excerpt of that function's source,
 * but not another source.
 */
static struct error *check_named(const struct shortlist *shortlist)
{
	const struct definitions *definitions = shortlist->definitions;
	FOR_EACH_KEPT (candidate, shortlist) {
		const struct evidence *evidence = &candidate->evidence;
		if (definitions->from || !evidence->is_internal || !evidence_is_foreign(evidence) ||
		    was_replaced_from_file(shortlist, candidate))
			continue;
		if (!evidence_is_other_source(evidence, definitions))
			continue;
		autofree char *line = describe(candidate);
		return error_new(
			ERR_AMBIGUOUS,
			"%s is not replaced: it is local to its file, which does not seem to be "
			"%s; wait for the first launch of that file's own, or give the address "
			"to replace this one:\n  %s",
			candidate->resident->stable, definitions->build->path, line);
	}
	return NULL;
}

static void warn_of_rest(const struct shortlist *shortlist)
{
	bool any_kept = false, any_left = false;
	for (const struct candidate *item = shortlist->items; item < shortlist->end; item++) {
		any_kept |= item->kept;
		any_left |= !item->kept && item->resident->loaded;
	}
	const struct evidence *evidence = &shortlist->items->evidence;
	if (!any_left ||
	    (any_kept && shortlist->proven && evidence->is_internal && !evidence->is_shared))
		return;
	autofree char *list = list_candidates(shortlist, false, "; ");
	project_warn(shortlist->project,
		     "%s is left as it runs where it seems to come from another file or from other "
		     "flags; cudaliv replace ADDRESS FILE replaces one of these: %s",
		     shortlist->items->resident->stable, list);
}

static void warn_of_launches(const struct shortlist *shortlist)
{
	autofree char *list = list_candidates(shortlist, true, "; ");
	if (list)
		project_warn(shortlist->project,
			     "of the variants of %s, this one is taken, since no other has been "
			     "launched since the attach: %s",
			     shortlist->items->resident->stable, list);
}

static struct error *narrow_down(struct shortlist *shortlist)
{
	static void (*const weaker[])(const struct shortlist *) = { weigh_baseline, weigh_patches,
								    weigh_code, weigh_use };
	weigh_origins(shortlist);
	weigh_siblings(shortlist);
	shortlist->proven = is_settled(shortlist);
	for (size_t i = 0; i < ARRAY_SIZE(weaker) && !is_settled(shortlist); i++) {
		weaker[i](shortlist);
		shortlist->proven = weaker[i] != weigh_code;
	}
	if (!is_settled(shortlist)) {
		weigh_launches(shortlist);
		shortlist->by_launches = is_settled(shortlist);
	}
	if (!is_settled(shortlist))
		TRY(refuse(shortlist));
	if (shortlist->by_name)
		TRY(check_named(shortlist));
	else
		drop_foreign(shortlist);
	take_back_copies(shortlist);
	if (shortlist->by_launches)
		warn_of_launches(shortlist);
	warn_of_rest(shortlist);
	return NULL;
}

static struct error *examine(struct shortlist *shortlist, struct candidate *candidate)
{
	const struct subject *subject = &candidate->subject;
	const struct resident_module *resident_module;
	TRY(evidence_of(shortlist->project, shortlist->definitions, candidate->resident,
			&candidate->evidence));
	TRY(project_resident_module(shortlist->project, subject->module, &resident_module));
	candidate->code = fingerprint_across_modules(&resident_module->compiled, subject->name);
	return NULL;
}

static struct error *gather(struct shortlist *shortlist, struct name_range residents,
			    struct candidate **items)
{
	size_t count = 0;
	for (const struct named *item = residents.begin; item < residents.end; item++) {
		bool ours;
		TRY(definitions_are_for(shortlist->definitions, &shortlist->project->snapshot, item,
					&ours));
		if (ours)
			*APPEND(*items, count) = (struct candidate){
				item, definitions_subject(shortlist->definitions, item),
				.kept = true
			};
	}
	shortlist->items = *items;
	shortlist->end = count ? *items + count : NULL;
	return NULL;
}

struct error *namesakes_choose(struct project *project, const struct definitions *definitions,
			       struct name_range residents, bool by_name, struct choice *ret)
{
	struct shortlist shortlist = { project, definitions, .by_name = by_name };
	autofree struct candidate *items = NULL;
	const struct resident_module *resident_module;
	TRY(gather(&shortlist, residents, &items));
	if (!items)
		return NULL;
	TRY(project_resident_module(project, items->subject.module, &resident_module));
	if (shortlist.end - items > 1 ||
	    may_be_foreign(definitions, items->resident,
			   evidence_is_internal(resident_module, &items->subject))) {
		FOR_EACH_KEPT (candidate, &shortlist)
			TRY(examine(&shortlist, candidate));
		TRY(narrow_down(&shortlist));
	}
	FOR_EACH_KEPT (candidate, &shortlist)
		*APPEND(ret->items, ret->count) = candidate->resident;
	return NULL;
}
