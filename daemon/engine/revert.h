/* Reverting patches. */
#pragma once

#include "engine/draft.h"
#include "engine/id_list.h"

struct revert_result {
	struct id_list reverted;
	struct id_list gone; /* forgotten without a write */
	struct commit_result commit;
};

void revert_result_free(struct revert_result *result);

/*
 * Reverts the patches in one transaction, or all of them when `chosen` is NULL. A patch that shares
 * an instruction with a later one is refused unless the later patch is reverted too. Reverting a
 * waiting patch also reverts the patches that it has made.
 */
struct error *revert_patches(struct program *program, const struct id_list *chosen,
			     const struct change_options *options, struct revert_result *ret);

/* The first step of revert_patches(): undoes the chosen patches in the draft. */
struct error *revert_draft(struct draft *draft, const struct id_list *chosen);

/*
 * Commits a draft that has the `superseded` patches taken off and the `fresh` ones put in. The
 * fresh patches are moved to the program's list, and get the next ids.
 */
struct error *revert_and_apply(struct draft *draft, const struct id_list *superseded,
			       struct patch_list *fresh, const struct change_options *options,
			       struct commit_result *result);

/* Undoes a step: reverts the patches in a command of its own, which cannot be cancelled. */
struct error *revert_in_command(struct program *program, const struct id_list *chosen,
				const struct change_options *options);

/* Within a command: makes the checks of revert_patches(), and writes nothing. */
struct error *revert_check(struct program *program, const struct id_list *chosen);
