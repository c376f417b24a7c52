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
	/* These are as in the patch's binding, which takes them. */
	struct span allocation;
	uint64_t *kernels;
	struct variable *variables;
	size_t kernel_count, variable_count;
	struct listed_rule
		rule; /* of a redirect, once it is staged; its one entry jump leads there */
	const struct filling *filling; /* what its entry jumps lead to, if it differs */
	uint32_t patch;		       /* its id afterwards, if it has needed one */
};

struct substitutions {
	struct substitution **items;
	size_t count;
};

void substitution_free(struct substitution *item);

/* From the code as loaded. */
bool substitution_differs(const struct substitution *item);

/*
 * Within a command. Earlier replacements of the same names, or with the same entry jumps, are
 * reverted in the same transaction, and listed in *superseded.
 */
struct error *substitute(struct program *program, struct substitutions *list,
			 const struct change_options *options, struct id_list *superseded,
			 struct commit_result *result);
