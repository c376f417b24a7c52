/* Patches apart from any process: net changes to code that is known by its hash. */
#pragma once

#include "engine/revert.h"

struct change {
	uint64_t offset;
	struct bytes before, after;
};

struct patchset_entry {
	char *name;
	uint64_t size;
	struct digest digest; /* the portable one */
	struct change *changes;
	size_t change_count;
	struct annex *annexes; /* as patch_list_annexes() gives them */
	size_t annex_count;
};

struct patchset {
	struct patchset_entry *entries;
	size_t count;
};

void patchset_free(struct patchset *set);

/* Of the chosen patches, or of all when `chosen` is NULL. */
struct error *patchset_export(struct program *program, const struct id_list *chosen,
			      struct patchset *ret);

/* Puts each entry into every loaded copy of its code. A sheet that gets foreign annexes cannot be
 * committed until they have been given room here. */
struct error *patchset_draft(const struct patchset *set, struct draft *draft);
