/*
 * Four searches of the source graph, each of which visits a declaration at most once:
 *
 *   affected   up from the changes, through what the host sees, to all that depends on them
 *   launching  down from affected host code, since a caller decides what its callees launch with
 *   for_host   down from all host code, to all that it uses
 *   shared     up from the changes that host code uses, into device code
 */
#include "compiler/host_changes.h"

#include "compiler/source_graph.h"

/* For each declaration and name that a search has reached, the change that it started from. */
struct search {
	const struct declaration **declarations, **names;
	struct ids pending;
	const struct declaration *cause; /* the change behind the declaration being visited */
};

struct host_changes {
	struct source_graph graph;
	struct search affected, launching, for_host, shared;
	bool *assigned; /* for each name, whether an affected function mentions it */
	/*
	 * One change that affects each of: any host code, any launch of an unnamed kernel, and any
	 * device code.
	 */
	const struct declaration *in_host, *in_unnamed_launch, *in_device;
};

static bool is_host_code(const struct declaration *declaration)
{
	return declaration->kind == DECLARATION_HOST || declaration->kind == DECLARATION_VARIABLE ||
	       declaration->kind == DECLARATION_LAUNCH;
}

typedef bool filter(const struct declaration *declaration);

static bool host_sees(const struct declaration *declaration)
{
	return declaration->kind != DECLARATION_DEVICE;
}

static bool device_sees(const struct declaration *declaration)
{
	return !is_host_code(declaration) || declaration->is_type;
}

static bool is_variable(const struct declaration *declaration)
{
	return declaration->kind == DECLARATION_VARIABLE;
}

static void reach(const struct host_changes *changes, struct search *search, size_t index,
		  filter *wanted)
{
	if (search->declarations[index] || !wanted(&changes->graph.all.items[index]))
		return;
	search->declarations[index] = search->cause;
	ids_add(&search->pending, index);
}

static void reach_all(const struct host_changes *changes, struct search *search,
		      const struct ids *indices, filter *wanted)
{
	for (size_t i = 0; i < indices->count; i++)
		reach(changes, search, indices->items[i], wanted);
}

static void reach_users(const struct host_changes *changes, struct search *search,
			const struct declaration *declaration, filter *wanted)
{
	for (size_t i = 0; i < declaration->defines.count; i++) {
		uint32_t id = declaration->defines.items[i];
		if (!search->names[id]) {
			search->names[id] = search->cause;
			reach_all(changes, search, &changes->graph.names[id].users, wanted);
		}
	}
}

/* Takes the search one step on from a declaration that it has reached. */
typedef void step(struct host_changes *changes, struct search *search, size_t index);

static void step_down(struct host_changes *changes, struct search *search, size_t index)
{
	const struct ids *mentions = &changes->graph.all.items[index].mentions;
	reach_all(changes, search, &changes->graph.nodes[index].children, host_sees);
	for (size_t i = 0; i < mentions->count; i++) {
		uint32_t id = mentions->items[i];
		if (search->names[id])
			continue;
		search->names[id] = search->cause;
		reach_all(changes, search, &changes->graph.names[id].definitions, host_sees);
	}
}

static void step_up_in_host(struct host_changes *changes, struct search *search, size_t index)
{
	const struct declaration *declaration = &changes->graph.all.items[index];
	if (declaration->kind == DECLARATION_LAUNCH &&
	    source_graph_launches_unnamed(&changes->graph, declaration))
		reach(changes, search, declaration->parent, host_sees);
	if (!changes->graph.nodes[index].self_contained)
		reach_users(changes, search, declaration, host_sees);
	/* A function may assign to any variable that it mentions. */
	for (size_t i = 0; declaration->kind == DECLARATION_HOST && i < declaration->mentions.count;
	     i++) {
		uint32_t id = declaration->mentions.items[i];
		if (!changes->assigned[id])
			reach_all(changes, search, &changes->graph.names[id].definitions,
				  is_variable);
		changes->assigned[id] = true;
	}
}

static void step_up_in_device(struct host_changes *changes, struct search *search, size_t index)
{
	const struct declaration *declaration = &changes->graph.all.items[index];
	if (declaration->nested)
		reach(changes, search, declaration->parent, device_sees);
	reach_users(changes, search, declaration, device_sees);
}

static void search_init(const struct host_changes *changes, struct search *search)
{
	search->declarations = xcalloc(changes->graph.all.count, sizeof(struct declaration *));
	search->names = xcalloc(changes->graph.all.spellings.count, sizeof(struct declaration *));
}

static void search_from(struct host_changes *changes, struct search *search, size_t index,
			const struct declaration *cause, step *next)
{
	search->cause = cause;
	reach(changes, search, index, host_sees);
	while (search->pending.count)
		next(changes, search, search->pending.items[--search->pending.count]);
}

static void search_free(struct search *search)
{
	free(search->declarations);
	free(search->names);
	free(search->pending.items);
}

/* The new version's declarations come first, so a change is named by its present place. */
static void run_searches(struct host_changes *changes)
{
	const struct declaration *items = changes->graph.all.items;
	size_t count = changes->graph.all.count;
	for (size_t i = 0; i < count; i++) {
		if (changes->graph.nodes[i].changed)
			search_from(changes, &changes->affected, i, &items[i], step_up_in_host);
		if (is_host_code(&items[i]))
			search_from(changes, &changes->for_host, i, &items[i], step_down);
	}
	for (size_t i = 0; i < count; i++) {
		const struct declaration *cause = changes->affected.declarations[i];
		if (cause && is_host_code(&items[i])) {
			search_from(changes, &changes->launching, i, cause, step_down);
			changes->in_host = changes->in_host ? changes->in_host : cause;
		}
		if (changes->graph.nodes[i].changed && changes->for_host.declarations[i] &&
		    device_sees(&items[i]))
			search_from(changes, &changes->shared, i, &items[i], step_up_in_device);
	}
	for (size_t i = count; i--;) {
		if (changes->launching.declarations[i] &&
		    source_graph_launches_unnamed(&changes->graph, &items[i]))
			changes->in_unnamed_launch = changes->launching.declarations[i];
		if (changes->shared.declarations[i] && items[i].kind == DECLARATION_DEVICE)
			changes->in_device = changes->shared.declarations[i];
	}
}

struct host_changes *host_changes_find(const struct source_snapshot *old,
				       const struct source_snapshot *new)
{
	struct host_changes *changes = xcalloc(1, sizeof *changes);
	source_graph_init(&changes->graph, old, new);
	changes->assigned = xcalloc(changes->graph.all.spellings.count, sizeof(bool));
	search_init(changes, &changes->affected);
	search_init(changes, &changes->launching);
	search_init(changes, &changes->for_host);
	search_init(changes, &changes->shared);
	run_searches(changes);
	return changes;
}

void host_changes_free(struct host_changes **pointer)
{
	autofree struct host_changes *changes = TAKE(*pointer);
	if (!changes)
		return;
	search_free(&changes->affected);
	search_free(&changes->launching);
	search_free(&changes->for_host);
	search_free(&changes->shared);
	source_graph_deinit(&changes->graph);
	free(changes->assigned);
}

static char *describe(const struct host_changes *changes, const struct declaration *change)
{
	if (!change)
		return NULL;
	const struct source_file *file = &changes->graph.files[change->file];
	const char *slash = strrchr(file->path, '/');
	autofree char *what = xasprintf(
		"%s%.200s", change->kind == DECLARATION_LAUNCH ? "the launch of " : "",
		change->name ? changes->graph.all.spellings.items[change->name].text : "the code");
	if (file->versions == IN_OLD)
		return xasprintf("%s is gone from %s", what, slash ? slash + 1 : file->path);
	return slash ? xasprintf("%s has changed at %s:%u", what, slash + 1, change->line)
		     : xasprintf("%s has changed in %s", what, file->path);
}

char *host_changes_any(const struct host_changes *changes)
{
	return describe(changes, changes->in_host);
}

char *host_changes_in_launch(const struct host_changes *changes, const char *name)
{
	uint32_t id = spellings_find(&changes->graph.all.spellings, name);
	return describe(changes, changes->graph.names[id].used_by_host
					 ? changes->launching.names[id]
					 : changes->in_unnamed_launch);
}

char *host_changes_in_function(const struct host_changes *changes, const char *name)
{
	const struct source_graph *graph = &changes->graph;
	uint32_t id = spellings_find(&graph->all.spellings, name);
	for (size_t i = 0; id && i < graph->all.count; i++)
		if (graph->all.items[i].name == id &&
		    graph->all.items[i].kind == DECLARATION_HOST &&
		    changes->affected.declarations[i])
			return describe(changes, changes->affected.declarations[i]);
	return NULL;
}

char *host_changes_shared_with(const struct host_changes *changes, const char *name)
{
	uint32_t id = spellings_find(&changes->graph.all.spellings, name);
	const struct ids *definitions = &changes->graph.names[id].definitions;
	for (size_t i = 0; i < definitions->count; i++)
		if (!is_host_code(&changes->graph.all.items[definitions->items[i]]))
			return describe(changes, changes->shared.names[id]);
	/* A macro has defined the function, so any device code may be its body. */
	return describe(changes, changes->in_device);
}
