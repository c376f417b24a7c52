/*
 * The declarations of two versions of a source, as one graph. A declaration has an edge to every
 * declaration that defines a name that it mentions. Scopes and overloads are not told apart, which
 * errs toward a dependence.
 */
#pragma once

#include "compiler/declarations.h"
#include "compiler/snapshot.h"

enum versions { IN_OLD = 1, IN_NEW = 2, IN_BOTH = IN_OLD | IN_NEW };

struct source_file {
	char *path;
	enum versions versions;
	bool is_source; /* the source itself, not a header */
};

struct name_links {
	struct ids definitions, users; /* indices of declarations */
	bool is_kernel, used_by_host;
};

struct source_node {
	struct ids children; /* the declarations that are nested in it */
	bool changed;	     /* only one version has it */
	/* A function that launches kernels by name and hands nothing back to its callers. */
	bool self_contained;
};

struct source_graph {
	struct source_file *files;
	size_t file_count;
	struct declarations all;   /* the new version's come first */
	struct name_links *names;  /* one for each spelling */
	struct source_node *nodes; /* one for each declaration */
};

void source_graph_init(struct source_graph *graph, const struct source_snapshot *old,
		       const struct source_snapshot *new);
void source_graph_deinit(struct source_graph *graph);

/* Whether the declaration may launch through a pointer, a handle or a macro's parameter. */
bool source_graph_launches_unnamed(const struct source_graph *graph,
				   const struct declaration *declaration);
