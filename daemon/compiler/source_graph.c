#include "compiler/source_graph.h"

/* A header that is the same in both versions is read once. */
static void read_versions(struct source_graph *graph, const struct source_snapshot *old,
			  const struct source_snapshot *new)
{
	CLEANUP(spellings_free) struct spellings paths;
	autofree const char **texts = xcalloc(old->count + new->count, sizeof *texts);
	spellings_init(&paths);
	size_t first = paths.count;
	autofree size_t *files = xcalloc(first + new->count, sizeof *files);
	for (size_t i = 0; i < new->count + old->count; i++) {
		bool is_new = i < new->count;
		size_t index = is_new ? i : i - new->count;
		const struct snapshot_file *file = &(is_new ? new : old)->files[index];
		if (is_new)
			files[spellings_add(&paths, file->path, strlen(file->path))] = i;
		size_t twin = is_new ? 0 : files[spellings_find(&paths, file->path)];
		if (twin && !strcmp(texts[twin], file->text)) {
			graph->files[twin].versions = IN_BOTH;
			continue;
		}
		texts[graph->file_count] = file->text;
		*APPEND(graph->files, graph->file_count) =
			(struct source_file){ xstrdup(file->path), is_new ? IN_NEW : IN_OLD,
					      index == SNAPSHOT_SOURCE };
	}
	graph->all = declarations_read(texts, graph->file_count);
}

static void find_changed(struct source_graph *graph)
{
	struct declarations *all = &graph->all;
	CLEANUP(spellings_free) struct spellings digests;
	spellings_init(&digests);
	autofree uint8_t *versions = xcalloc(digests.count + all->count, 1);
	for (size_t i = 0; i < all->count; i++)
		versions[spellings_add_hash(&digests, all->items[i].digest)] |=
			graph->files[all->items[i].file].versions;
	for (size_t i = 0; i < all->count; i++)
		graph->nodes[i].changed =
			versions[spellings_add_hash(&digests, all->items[i].digest)] != IN_BOTH;
}

static bool is_in_source(const struct source_graph *graph, const struct declaration *declaration)
{
	return graph->files[declaration->file].is_source;
}

/*
 * A name that the source defines after its last #include is renamed to an alias. The source and all
 * macros mention both the alias and the original name, so a library's local N is not taken for the
 * user's N. A name is not renamed if a header may have forward-declared it.
 */
static void hide_from_headers(struct source_graph *graph)
{
	struct declarations *all = &graph->all;
	struct declaration *end = all->items + all->count;
	struct sighting {
		bool in_header, as_extern;
		uint32_t alias;
	};
	autofree struct sighting *names = xcalloc(all->spellings.count, sizeof *names);
	for (const struct declaration *item = all->items; item < end; item++)
		for (size_t i = 0; !is_in_source(graph, item) && i < item->defines.count; i++) {
			names[item->defines.items[i]].in_header = true;
			names[item->defines.items[i]].as_extern |= item->is_extern;
		}
	for (struct declaration *item = all->items; item < end; item++) {
		if (!is_in_source(graph, item) || !item->after_includes || item->is_kernel ||
		    item->kind == DECLARATION_DEVICE)
			continue;
		bool is_value = item->is_constant || item->kind == DECLARATION_MACRO;
		for (uint32_t *id = item->defines.items;
		     id < item->defines.items + item->defines.count; id++) {
			struct sighting *name = &names[*id];
			if (is_value ? !name->as_extern : !name->in_header)
				*id = name->alias =
					spellings_add_hash(&all->spellings, hash_add(0, *id));
		}
	}
	for (struct declaration *item = all->items; item < end; item++)
		for (size_t i = item->mentions.count;
		     (is_in_source(graph, item) || item->kind == DECLARATION_MACRO) && i--;)
			if (names[item->mentions.items[i]].alias)
				ids_add(&item->mentions, names[item->mentions.items[i]].alias);
}

static void link_declaration(struct source_graph *graph, size_t index)
{
	const struct declaration *declaration = &graph->all.items[index];
	if (declaration->nested)
		ids_add(&graph->nodes[declaration->parent].children, index);
	for (size_t i = 0; i < declaration->defines.count; i++) {
		struct name_links *name = &graph->names[declaration->defines.items[i]];
		name->is_kernel |= declaration->is_kernel;
		ids_add(&name->definitions, index);
	}
	for (size_t i = 0; i < declaration->mentions.count; i++) {
		struct name_links *name = &graph->names[declaration->mentions.items[i]];
		if (!name->users.count || name->users.items[name->users.count - 1] != index)
			ids_add(&name->users, index);
		name->used_by_host |=
			declaration->kind != DECLARATION_DEVICE && !declaration->is_kernel;
	}
}

/* A name that only its own definitions mention may be put together by any macro that has ##. */
static void link_pasted(struct source_graph *graph, size_t index)
{
	struct declaration *declaration = &graph->all.items[index];
	if (!declaration->name || declaration->nested || declaration->kind == DECLARATION_DEVICE ||
	    !strcmp(graph->all.spellings.items[declaration->name].text, "main"))
		return;
	const struct name_links *name = &graph->names[*declaration->defines.items];
	if (name->users.count > name->definitions.count)
		return;
	ids_add(&declaration->defines, TOKEN_PASTE);
	ids_add(&graph->names[TOKEN_PASTE].definitions, index);
}

bool source_graph_launches_unnamed(const struct source_graph *graph,
				   const struct declaration *declaration)
{
	if (declaration->kind == DECLARATION_LAUNCH)
		return !graph->names[declaration->name].is_kernel;
	for (size_t i = 0; i < declaration->mentions.count; i++) {
		const char *text = graph->all.spellings.items[declaration->mentions.items[i]].text;
		if (starts_with(text, "cuLaunch") || starts_with(text, "cudaLaunch"))
			return true;
	}
	return declaration->other_launch;
}

static bool is_self_contained(const struct source_graph *graph, size_t index)
{
	const struct declaration *function = &graph->all.items[index];
	const struct ids *children = &graph->nodes[index].children;
	bool launches = false;
	if (function->kind != DECLARATION_HOST || !function->no_results || function->other_launch)
		return false;
	for (size_t i = 0; i < function->mentions.count; i++)
		launches |= graph->names[function->mentions.items[i]].is_kernel;
	for (size_t i = 0; i < children->count; i++) {
		const struct declaration *child = &graph->all.items[children->items[i]];
		if (child->kind == DECLARATION_LAUNCH &&
		    source_graph_launches_unnamed(graph, child))
			return false;
		launches |= child->kind == DECLARATION_LAUNCH;
	}
	return launches;
}

void source_graph_init(struct source_graph *graph, const struct source_snapshot *old,
		       const struct source_snapshot *new)
{
	*graph = (struct source_graph){ 0 };
	read_versions(graph, old, new);
	hide_from_headers(graph);
	size_t count = graph->all.count;
	graph->names = xcalloc(graph->all.spellings.count, sizeof *graph->names);
	graph->nodes = xcalloc(count, sizeof *graph->nodes);
	find_changed(graph);
	for (size_t i = 0; i < count; i++)
		link_declaration(graph, i);
	for (size_t i = 0; i < count; i++) {
		link_pasted(graph, i);
		graph->nodes[i].self_contained = is_self_contained(graph, i);
	}
}

void source_graph_deinit(struct source_graph *graph)
{
	for (size_t i = 0; i < graph->file_count; i++)
		free(graph->files[i].path);
	for (size_t i = 0; i < graph->all.spellings.count; i++) {
		free(graph->names[i].definitions.items);
		free(graph->names[i].users.items);
	}
	for (size_t i = 0; i < graph->all.count; i++)
		free(graph->nodes[i].children.items);
	declarations_free(&graph->all);
	free(graph->files);
	free(graph->names);
	free(graph->nodes);
}
