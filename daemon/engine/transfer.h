/* Exports a program's patches as a patch set, and puts a patch set into a draft. */
#pragma once

#include "engine/draft.h"
#include "engine/id_list.h"
#include "engine/patchset.h"

/* Of the chosen patches, or of all for NULL. change_export() adds the edits of redirects. */
struct error *patchset_export(struct program *program, const struct id_list *chosen,
			      struct patchset *ret);

/* The loaded functions that have the entry's code, of which there is one at least. The caller frees
 * them. */
struct error *patchset_find(const struct patchset_entry *entry, struct program *program,
			    struct function ***ret, size_t *count);

/* Puts each entry's changes into every loaded copy of its code. A function copy that gets foreign
 * annexes cannot be committed until they have been given an allocation here. */
struct error *patchset_draft(const struct patchset *set, struct draft *draft);
