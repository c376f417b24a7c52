/*
 * The kernels that a source and its headers define, each with its parameters and the shape that a
 * comment above it states. Nothing is preprocessed, so every branch of an #if is read.
 */
#pragma once

#include "compiler/shape.h"
#include "compiler/snapshot.h"

struct kernel_head {
	char *name;
	char *scope; /* its namespaces, as a demangled name starts with them */
	char *place; /* FILE:LINE */
	struct signature signature;
	struct shape_text shape;
	char *stated_at[SHAPE_PARTS]; /* FILE:LINE of each part */
	struct error *mistake;	      /* the first error in its comment, or NULL */
};

struct kernel_heads {
	struct kernel_head *items;
	size_t count;
	struct words strays; /* FILE:LINE of each cudalive: comment that is above no kernel */
};

/*
 * A much quicker test than kernel_heads_read(). False means that no file has a cudalive: comment.
 */
bool kernel_heads_may_state(const struct source_snapshot *snapshot);

struct kernel_heads kernel_heads_read(const struct source_snapshot *snapshot);
void kernel_heads_free(struct kernel_heads *heads);

/* The items point into a struct kernel_heads. */
struct head_list {
	const struct kernel_head **items;
	size_t count;
};

/* Finds the heads that may be the kernel's definition, as far as namespaces and parameters tell. */
struct head_list kernel_heads_find(const struct kernel_heads *heads, const char *mangled);
void head_list_free(struct head_list *list);
