/* What the backend must do to make a draft resident, and what it must wait for. */
#pragma once

#include "engine/draft.h"

struct plan {
	struct code_write *writes;
	const struct function_copy **owners; /* of each write */
	size_t write_count, owner_count;
	struct span *keep_out;
	size_t keep_out_count;
	struct arena_write *arena_writes;
	size_t arena_write_count;
	struct gate *gates;
	size_t gate_count;
	uint64_t instructions;
};

/* Makes the plan for a draft. Call plan_free() even after an error. */
struct error *plan_make(const struct draft *draft, struct plan *plan);
void plan_free(struct plan *plan);

struct error *plan_commit(struct plan *plan, struct draft *draft,
			  const struct change_options *options, struct commit_result *result);

/*
 * After a commit: increments `changes` in each kernel that the draft changed, and in the module of
 * each device function that it changed.
 */
void draft_count_changes(const struct draft *draft);
