/*
 * Each kind of evidence keeps the candidates that it favours most, from the strongest kind to the
 * weakest. The choice is made once those that remain are copies of one kernel.
 */
#include "linker/namesakes.h"

#include <inttypes.h>

#include "linker/difference.h"
#include "linker/fingerprint.h"
#include "linker/kinship.h"
#include "linker/reshape.h"

struct candidate {
	const struct named *resident;
	struct subject subject;
	struct kinship kinship;
	struct digest code;
	uint64_t score;
	bool kept;
};

struct election {
	struct project *project;
	const struct definitions *definitions;
	struct candidate *items, *end;
	bool by_name;
	bool proven;	  /* the origins have told the candidates apart */
	bool by_launches; /* only the launch counts have told the candidates apart */
};

#define FOR_EACH_KEPT(item, election)                                                              \
	for (struct candidate * (item) = (election)->items; (item) < (election)->end; (item)++)    \
		if ((item)->kept)

void choice_free(struct choice *choice)
{
	free(choice->items);
}

static void keep_best(const struct election *election)
{
	uint64_t best = 0;
	FOR_EACH_KEPT (candidate, election)
		best = MAX(best, candidate->score);
	FOR_EACH_KEPT (candidate, election)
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
	return !one->kinship.is_internal || one->kinship.is_shared ||
	       a->info.device != b->info.device ||
	       (one->kinship.file_fit && other->kinship.file_fit);
}

static bool is_settled(const struct election *election)
{
	FOR_EACH_KEPT (one, election)
		for (const struct candidate *other = one + 1; other < election->end; other++)
			if (other->kept && !are_copies(one, other))
				return false;
	return true;
}

static void weigh_origins(const struct election *election)
{
	FOR_EACH_KEPT (candidate, election)
		candidate->score = (uint64_t)candidate->kinship.file_fit << 1 |
				   (candidate->kinship.same_id && !candidate->kinship.other_file);
	keep_best(election);
}

/* Prefers a module that has more of the file's kernels, and no more kernels of other files. */
static void weigh_siblings(const struct election *election)
{
	FOR_EACH_KEPT (one, election) {
		one->score = 1;
		FOR_EACH_KEPT (other, election)
			if (other->kinship.known > one->kinship.known &&
			    other->kinship.unknown <= one->kinship.unknown)
				one->score = 0;
	}
	keep_best(election);
}

/*
 * Whether the build's code for the candidate equals the patch's code, or the code as loaded if
 * `patch` is NULL.
 */
static bool builds_same(const struct election *election, const struct candidate *candidate,
			struct build *build, const struct patch *patch)
{
	bool differs = true;
	autofree struct error *unknown =
		subject_differs(election->project, &candidate->subject, build, patch, &differs);
	return !unknown && !differs;
}

static void weigh_baseline(const struct election *election)
{
	struct build *baseline = election->project->settings.baseline;
	FOR_EACH_KEPT (candidate, election)
		candidate->score = baseline && builds_same(election, candidate, baseline, NULL);
	keep_best(election);
}

static bool was_replaced_from_file(const struct election *election,
				   const struct candidate *candidate)
{
	const struct patch *patch =
		subject_patch(&election->project->snapshot.patches, &candidate->subject);
	return patch && path_fit(patch->replacement->source, election->definitions->build->path) ==
				PATH_SAME;
}

/* A patch tells the file and not its flags, so it says nothing about variants of one file. */
static void weigh_patches(const struct election *election)
{
	FOR_EACH_KEPT (candidate, election)
		candidate->score = candidate->kinship.is_internal &&
				   !candidate->kinship.is_shared && !candidate->kinship.file_fit &&
				   !candidate->kinship.same_id &&
				   was_replaced_from_file(election, candidate);
	keep_best(election);
}

static bool is_unchanged(const struct election *election, const struct candidate *candidate)
{
	const struct patch *patch =
		subject_patch(&election->project->snapshot.patches, &candidate->subject);
	return builds_same(election, candidate, election->definitions->build, patch);
}

static void weigh_code(const struct election *election)
{
	FOR_EACH_KEPT (candidate, election)
		candidate->score =
			is_unchanged(election, candidate) ||
			builds_same(election, candidate, election->definitions->build, NULL);
	keep_best(election);
}

/*
 * Drops variants that were never launched. Static kernels stay, since they may be another file's.
 */
static void weigh_use(const struct election *election)
{
	FOR_EACH_KEPT (candidate, election)
		candidate->score = candidate->resident->loaded || candidate->kinship.is_internal;
	keep_best(election);
}

static bool is_launched(const struct candidate *candidate)
{
	return candidate->subject.function && candidate->subject.function->launches;
}

/*
 * Launch counts decide only among variants: launches of a static kernel do not show that it comes
 * from this file.
 */
static void weigh_launches(const struct election *election)
{
	FOR_EACH_KEPT (candidate, election)
		if (candidate->kinship.is_internal && candidate->kinship.file_fit != PATH_SAME)
			return;
	FOR_EACH_KEPT (one, election) {
		one->score = 0;
		FOR_EACH_KEPT (other, election)
			one->score |= is_launched(other) && same_code(one, other);
	}
	keep_best(election);
}

/* A definition in a header is in the other files' modules too. */
static void take_back_copies(const struct election *election)
{
	for (struct candidate *other = election->items; other < election->end; other++)
		FOR_EACH_KEPT (one, election)
			other->kept |= one->kinship.is_shared && same_code(one, other) &&
				       (!other->kinship.other_file || one->kinship.other_file);
}

static char *describe(const struct candidate *candidate)
{
	const struct subject *subject = &candidate->subject;
	autofree char *origin = kinship_describe(&candidate->kinship);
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

static char *list_candidates(const struct election *election, bool kept, const char *separator)
{
	enum { MOST_SHOWN = 12 };
	char *list = NULL;
	size_t count = 0;
	for (const struct candidate *item = election->items; item < election->end; item++) {
		if (item->kept != kept || count++ >= MOST_SHOWN)
			continue;
		autofree char *line = describe(item);
		append_text(&list, "%s%s", list ? separator : "", line);
	}
	if (count > MOST_SHOWN)
		append_text(&list, "%sand %zu more", separator, count - MOST_SHOWN);
	return list;
}

static struct error *refuse(const struct election *election)
{
	const char *path = election->definitions->build->path;
	autofree char *list = list_candidates(election, true, "\n  ");
	bool harmless = !election->by_name;
	FOR_EACH_KEPT (candidate, election)
		harmless = harmless && is_unchanged(election, candidate);
	if (harmless)
		return NULL;
	return error_new(ERR_AMBIGUOUS,
			 "%s is not replaced: the program has several of that name, and nothing "
			 "tells which was compiled from %s; compare them with cudaliv disasm "
			 "ADDRESS, and pick one with cudaliv replace ADDRESS FILE:\n  %s",
			 election->items->resident->stable, path, list);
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
static void drop_foreign(const struct election *election)
{
	FOR_EACH_KEPT (candidate, election) {
		const struct kinship *kinship = &candidate->kinship;
		/*
		 * The file does not use this template instance, so the instance counts as the
		 * file's only with evidence.
		 */
		bool unproven = candidate->subject.instance && kinship->is_internal &&
				!kinship->is_shared && !kinship_is_close(kinship);
		candidate->kept = !may_be_foreign(election->definitions, candidate->resident,
						  kinship->is_internal) ||
				  !(kinship_is_foreign(kinship) || unproven) ||
				  was_replaced_from_file(election, candidate) ||
				  is_unchanged(election, candidate);
	}
}

/*
 * When the user names the function, the file may be a copy or an excerpt of that function's source,
 * but not another source.
 */
static struct error *check_named(const struct election *election)
{
	const struct definitions *definitions = election->definitions;
	FOR_EACH_KEPT (candidate, election) {
		const struct kinship *kinship = &candidate->kinship;
		if (definitions->from || !kinship->is_internal || !kinship_is_foreign(kinship) ||
		    was_replaced_from_file(election, candidate))
			continue;
		if (!kinship_is_other_source(kinship, definitions))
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

static void warn_of_rest(const struct election *election)
{
	bool any_kept = false, any_left = false;
	for (const struct candidate *item = election->items; item < election->end; item++) {
		any_kept |= item->kept;
		any_left |= !item->kept && item->resident->loaded;
	}
	const struct kinship *kinship = &election->items->kinship;
	if (!any_left ||
	    (any_kept && election->proven && kinship->is_internal && !kinship->is_shared))
		return;
	autofree char *list = list_candidates(election, false, "; ");
	project_warn(election->project,
		     "%s is left as it runs where it seems to come from another file or from other "
		     "flags; cudaliv replace ADDRESS FILE replaces one of these: %s",
		     election->items->resident->stable, list);
}

static void warn_of_launches(const struct election *election)
{
	autofree char *list = list_candidates(election, true, "; ");
	if (list)
		project_warn(election->project,
			     "of the variants of %s, this one is taken, since no other has been "
			     "launched since the attach: %s",
			     election->items->resident->stable, list);
}

static struct error *elect(struct election *election)
{
	static void (*const weaker[])(const struct election *) = { weigh_baseline, weigh_patches,
								   weigh_code, weigh_use };
	weigh_origins(election);
	weigh_siblings(election);
	election->proven = is_settled(election);
	for (size_t i = 0; i < ARRAY_SIZE(weaker) && !is_settled(election); i++) {
		weaker[i](election);
		election->proven = weaker[i] != weigh_code;
	}
	if (!is_settled(election)) {
		weigh_launches(election);
		election->by_launches = is_settled(election);
	}
	if (!is_settled(election))
		TRY(refuse(election));
	if (election->by_name)
		TRY(check_named(election));
	else
		drop_foreign(election);
	take_back_copies(election);
	if (election->by_launches)
		warn_of_launches(election);
	warn_of_rest(election);
	return NULL;
}

static struct error *examine(struct election *election, struct candidate *candidate)
{
	const struct subject *subject = &candidate->subject;
	const struct resident_module *resident_module;
	TRY(kinship_of(election->project, election->definitions, candidate->resident,
		       &candidate->kinship));
	TRY(project_resident_module(election->project, subject->module, &resident_module));
	candidate->code = fingerprint_across_modules(&resident_module->compiled, subject->name);
	return NULL;
}

static struct error *gather(struct election *election, struct name_range residents,
			    struct candidate **items)
{
	size_t count = 0;
	for (const struct named *item = residents.begin; item < residents.end; item++) {
		bool ours;
		TRY(definitions_are_for(election->definitions, &election->project->snapshot, item,
					&ours));
		if (ours)
			*APPEND(*items, count) = (struct candidate){
				item, definitions_subject(election->definitions, item), .kept = true
			};
	}
	election->items = *items;
	election->end = count ? *items + count : NULL;
	return NULL;
}

struct error *namesakes_choose(struct project *project, const struct definitions *definitions,
			       struct name_range residents, bool by_name, struct choice *ret)
{
	struct election election = { project, definitions, .by_name = by_name };
	autofree struct candidate *items = NULL;
	const struct resident_module *resident_module;
	TRY(gather(&election, residents, &items));
	if (!items)
		return NULL;
	TRY(project_resident_module(project, items->subject.module, &resident_module));
	if (election.end - items > 1 ||
	    may_be_foreign(definitions, items->resident,
			   kinship_is_internal(resident_module, &items->subject))) {
		FOR_EACH_KEPT (candidate, &election)
			TRY(examine(&election, candidate));
		TRY(elect(&election));
	}
	FOR_EACH_KEPT (candidate, &election)
		*APPEND(ret->items, ret->count) = candidate->resident;
	return NULL;
}
