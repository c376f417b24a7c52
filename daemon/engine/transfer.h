/* Exports a program's patches as a patch set, and puts a patch set into a draft. */
#pragma once

#include "engine/draft.h"
#include "engine/id_list.h"
#include "engine/patchset.h"

/* Exports the chosen patches, or all for NULL. change_export() adds the edits of redirects. */
struct error *patchset_export(struct program *program, const struct id_list *chosen,
			      struct patchset *ret);

/*
 * Finds the loaded functions that have the entry's code, and fails if there is none. The caller
 * frees the array.
 */
struct error *patchset_find(const struct patchset_entry *entry, struct program *program,
			    struct function ***ret, size_t *count);

/*
 * Puts each entry's changes into every loaded copy of its code. A function copy that gets foreign
 * annexes cannot be committed until they have been given an allocation in this program.
 */
struct error *patchset_draft(const struct patchset *set, struct draft *draft);
