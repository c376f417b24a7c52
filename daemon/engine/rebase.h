/*
 * A patch file holds instructions as its own target had them: with that process's addresses, or,
 * from a file, with none. Rebasing gives them the addresses that the loader has put into another
 * copy.
 */
#pragma once

#include "engine/draft.h"
#include "engine/patchset.h"

/*
 * Copies the entry's changes and annexes for the function copy's code. Refuses a change that would
 * lose an address, or carry one to another place. Call patchset_entry_free() even after an error.
 */
struct error *rebase_entry(struct program *program, const struct function_copy *copy,
			   const struct patchset_entry *entry, struct patchset_entry *ret);
