/* Taking patches back. */
#pragma once

#include "engine/draft.h"

struct id_list {
	uint32_t *ids;
	size_t count;
};

struct revert_result {
	struct id_list reverted;
	struct id_list gone; /* forgotten without a write */
};

void revert_result_free(struct revert_result *result);

/*
 * Reverts the patches in one transaction, or all of them when `chosen` is NULL. A patch that shares
 * an instruction with a later one is refused unless that one goes too.
 */
struct error *revert_patches(struct program *program, const struct id_list *chosen,
			     const struct change_options *options, struct revert_result *ret);

/* Its first two steps: taking the patches off the draft, and journalling that they are to go. */
struct error *revert_draft(struct draft *draft, const struct id_list *chosen);
struct error *revert_announce(struct program *program, const struct id_list *chosen);

/* NULL stands for all patches. */
bool id_list_has(const struct id_list *list, uint32_t id);
struct error *id_list_check(const struct id_list *list, const struct patch_list *patches);
