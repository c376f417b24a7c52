/* Putting replacements in place: each becomes a patch, and all of them one transaction. */
#pragma once

#include "engine/revert.h"

/* Where calls or launches leave the old code, and the address that they go to. */
struct entry_jump {
	struct site site;
	uint64_t offset;
	uint64_t destination; /* 0 where the code as loaded is the new code */
};

/* The new code and data for one GPU. */
struct filling {
	struct allocation allocation;
	const uint8_t *content;
};

struct substitution {
	struct replacement *replacement; /* taken once its patch is recorded */
	bool is_redirect;
	struct entry_jump *entry_jumps;
	size_t entry_jump_count;
	/*
	 * `allocation`, `kernels` and `variables` are as in struct binding. The patch's binding
	 * takes them over.
	 */
	struct span allocation;
	uint64_t *kernels;
	struct variable *variables;
	size_t kernel_count, variable_count;
	/* A redirect's rule, once staged. The only entry jump leads to the rule's kernel. */
	struct listed_rule rule;
	const struct filling *filling; /* the new code, if it differs from the code as loaded */
	uint32_t patch;		       /* the id of the resulting patch, if one was needed */
};

struct substitutions {
	struct substitution **items;
	size_t count;
};

void substitution_free(struct substitution *item);

/* Whether the new code differs from the code as loaded. */
bool substitution_differs(const struct substitution *item);

/*
 * Within a command: applies the substitutions. Earlier replacements of the same names, or with the
 * same entry jumps, are reverted in the same transaction, and listed in *superseded.
 */
struct error *substitute(struct program *program, struct substitutions *list,
			 const struct change_options *options, struct id_list *superseded,
			 struct commit_result *result);
