#include "linker/unmatched.h"

#include "linker/evidence.h"

struct report {
	struct project *project;
	const struct definitions *definitions;
	const struct name_index *residents;
};

/* Names for one warning. */
struct listing {
	const char *first;
	size_t count;
};

static void listing_add(struct listing *listing, const char *name)
{
	if (!listing->count++)
		listing->first = name;
}

static char *listing_text(const struct listing *listing)
{
	return listing->count > 1
		       ? xasprintf("%.400s (and %zu more)", listing->first, listing->count - 1)
		       : xasprintf("%.400s", listing->first);
}

static bool is_new(const struct report *report, const struct named *definition)
{
	return definition->is_kernel && !definition->added &&
	       !name_index_like(report->residents, definition);
}

/* A kernel of the file with that bare name which the program lacks, or NULL. */
static const struct named *find_new(const struct report *report, const char *bare)
{
	struct name_range range = name_index_find(&report->definitions->names, bare, NULL);
	for (const struct named *item = range.begin; item != range.end; item++)
		if (is_new(report, item))
			return item;
	return NULL;
}

static size_t without_parameters(const char *name)
{
	return cut_brackets(name, strlen(name), '(', ')');
}

static const char *what_differs(const char *old, const char *new)
{
	size_t a = without_parameters(old), b = without_parameters(new);
	if (!old[a] || !new[b])
		return "another linkage or namespace";
	if (a == b && !strncmp(old, new, a))
		return "other parameters";
	a = cut_brackets(old, a, '<', '>');
	b = cut_brackets(new, b, '<', '>');
	if (is_template_instance(old) != is_template_instance(new) ||
	    (a == b && !strncmp(old, new, a)))
		return "other template arguments";
	return "another namespace";
}

/* A running kernel that seems to be the file's gets a refusal, which blocks the other jobs too. */
static void report_signature(const struct report *report, const struct named *resident,
			     const struct named *definition, const struct evidence *evidence)
{
	bool is_own = evidence_is_close(evidence) || !evidence->unknown;
	autofree struct error *err = error_new(
		ERR_INCOMPATIBLE,
		"%.400s is not replaced: the file has it with %s, as %.400s, and the program goes "
		"on launching the old one; undo that change, state --args in a cudalive: comment "
		"above it, or restart the program",
		resident->stable, what_differs(resident->stable, definition->stable),
		definition->stable);
	if (is_own && resident->loaded)
		project_refuse(report->project, resident->stable, TAKE(err));
	else
		project_warn(report->project, "%s", err->message);
}

/* The instances of one template that the file does not define. */
struct missing {
	struct listing failed, unloaded;
	const struct error *failure; /* of the first instance in `failed` */
};

static void report_unloaded(struct project *project, const struct listing *unloaded)
{
	autofree char *names = listing_text(unloaded);
	project_warn(project,
		     "%s is not loaded yet, and will start without any change to its template; "
		     "replace it after its first launch",
		     names);
}

static void report_failed(struct project *project, const struct missing *missing, bool in_file)
{
	const struct error *failure = missing->failure;
	autofree char *names = listing_text(&missing->failed);
	if (!in_file) {
		project_warn(project,
			     "%s is not replaced, since the file only includes its template; if "
			     "that has changed, give the header, or the file that launches it",
			     names);
		return;
	}
	struct error *err =
		error_new(failure ? failure->code : ERR_NO_KERNEL, "%s is not replaced: %s", names,
			  failure ? failure->message
				  : "the file gives it another signature; undo that, state --args "
				    "in a cudalive: "
				    "comment above it, or restart the program");
	project_refuse(project, missing->failed.first, err)->is_minor = true;
}

static void report_instances(const struct report *report, const char *bare,
			     const struct missing *missing)
{
	bool in_file = sources_define_kernel(&report->definitions->sources, bare) & DEFINED_IN_FILE;
	if (!in_file && report->project->settings.same_headers)
		return;
	if (missing->unloaded.count)
		report_unloaded(report->project, &missing->unloaded);
	if (missing->failed.count)
		report_failed(report->project, missing, in_file);
}

static void add_missing(const struct report *report, const struct named *resident,
			struct missing *missing)
{
	const struct instance *instance =
		instances_find(&report->definitions->instances, resident->stable);
	if (resident->loaded && !missing->failed.count)
		missing->failure = instance ? instance->failure : NULL;
	listing_add(resident->loaded ? &missing->failed : &missing->unloaded, resident->stable);
}

/* A compiler leaves out a static or inline function, or a template, that nothing calls. */
static void report_functions(const struct report *report, struct name_range range)
{
	const struct definitions *definitions = report->definitions;
	struct listing unused = { 0 };
	if (!definitions->sources.is_header ||
	    !(sources_define(&definitions->sources, range.begin->bare) & DEFINED_IN_FILE))
		return;
	for (const struct named *item = range.begin; item < range.end; item++)
		if (item->loaded && !item->is_kernel &&
		    !name_index_like(&definitions->names, item) &&
		    (item == range.begin || !item[-1].loaded ||
		     strcmp(item[-1].stable, item->stable) != 0))
			listing_add(&unused, item->stable);
	autofree char *names = unused.count ? listing_text(&unused) : NULL;
	if (names)
		project_warn(
			report->project,
			"%s is not replaced, since the header alone does not compile it; if it "
			"has changed, give a file that calls it",
			names);
}

static struct error *report_name(const struct report *report, struct name_range range)
{
	const struct definitions *definitions = report->definitions;
	const struct named *definition = find_new(report, range.begin->bare), *last = NULL;
	struct missing missing = { 0 };
	for (const struct named *item = range.begin; item < range.end; item++) {
		bool is_instance = definitions_have_template(definitions, item), ours;
		struct evidence evidence;
		if (!item->is_kernel || !(definition || is_instance) ||
		    name_index_like(&definitions->names, item) ||
		    (last && last->loaded >= item->loaded && !strcmp(last->stable, item->stable)))
			continue;
		TRY(definitions_are_for(definitions, &report->project->snapshot, item, &ours));
		if (ours)
			TRY(evidence_of(report->project, definitions, item, &evidence));
		/*
		 * The file may be a copy of the module's source, with all of the module's kernels.
		 */
		if (!ours ||
		    (evidence_is_foreign(&evidence) && (evidence.is_internal || evidence.unknown)))
			continue;
		last = item;
		/* Each file that includes a template has instances of its own. */
		bool is_shared = is_template_instance(item->stable) && evidence.is_shared;
		if (definition && (!is_shared || evidence.knows_external || evidence.same_id))
			report_signature(report, item, definition, &evidence);
		else if (is_instance)
			add_missing(report, item, &missing);
	}
	report_instances(report, range.begin->bare, &missing);
	report_functions(report, range);
	return NULL;
}

struct error *unmatched_report(struct project *project, const struct definitions *definitions,
			       const struct name_index *residents)
{
	const struct report report = { project, definitions, residents };
	/* A file of compiled code can only concern the names that it has. */
	const struct name_index *names =
		definitions->build->kind == BUILD_SOURCE ? residents : &definitions->names;
	for (size_t i = 0; i < names->count; i++) {
		const char *bare = names->items[i].bare;
		if (i && !strcmp(names->items[i - 1].bare, bare))
			continue;
		struct name_range range = name_index_find(residents, bare, NULL);
		if (range.begin != range.end)
			TRY(report_name(&report, range));
	}
	return NULL;
}

void unmatched_report_module(struct project *project, const struct definitions *definitions,
			     const struct name_index *residents, const struct module *module,
			     bool has_jobs)
{
	const struct report report = { project, definitions, residents };
	struct listing fresh = { 0 }, others = { 0 };
	for (size_t i = 0; i < definitions->names.count; i++)
		if (is_new(&report, &definitions->names.items[i]))
			listing_add(&fresh, definitions->names.items[i].stable);
	for (const struct named *item = residents->items;
	     (fresh.count || definitions->sources.is_header) &&
	     item < residents->items + residents->count;
	     item++)
		if (item->subject.module == module && item->is_kernel && item->loaded &&
		    !name_index_like(&definitions->names, item) &&
		    !definitions_have_template(definitions, item) && !find_new(&report, item->bare))
			listing_add(&others, item->stable);
	autofree char *new = fresh.count ? listing_text(&fresh) : NULL;
	autofree char *old = others.count ? listing_text(&others) : NULL;
	if (new &&old)
		project_warn(
			project,
			"the program has no %s, and the file no %s; if that is a new name, give "
			"the old one and --from",
			new, old);
	else if (new && !project->refusal_count)
		project_warn(
			project,
			"the program has no %s, and can launch that kernel only after a restart",
			new);
	else if (old && !has_jobs)
		project_warn(project,
			     "%s is not in this header, and keeps its code even if it uses the "
			     "header; give the file that defines it",
			     old);
}
