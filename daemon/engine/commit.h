/* Makes a draft resident: switches its rules, writes its code, and records its patch. */
#pragma once

#include "engine/draft.h"

/*
 * Add a rule switch to the draft: its commit puts the binding's rule in force, or drops the rule.
 */
void draft_raise_rule(struct draft *draft, const struct binding *binding, uint32_t patch);

void draft_drop_rule(struct draft *draft, const struct binding *binding, uint32_t patch);

/* Commits the draft and its rule switches, and records no patch. Skips an empty draft. */
struct error *draft_commit(struct draft *draft, const struct change_options *options,
			   struct commit_result *result);

/* Makes the checks of draft_apply(), and writes nothing. */
struct error *draft_check(const struct draft *draft);

/* Commits the draft as a new patch. *ret is NULL when the code was as wanted already. */
struct error *draft_apply(struct draft *draft, const struct change_options *options,
			  const struct patch **ret, struct commit_result *result);

/*
 * Marks an error that came after part of the change was made as ERR_STATE_UNKNOWN. NULL stays NULL.
 */
struct error *commit_half_done(struct error *err);
