/* Patches apart from any process: net changes to code that is known by its hash. */
#pragma once

#include "base/words.h"
#include "engine/replacement.h"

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
	struct replacement *replacement; /* in place of changes; has only its names and its cubin */
	uint32_t patch;			 /* that it is exported from, if it is a replacement */
	/* Of a replacement that waits by name, whose size is 0: see linker/preview.h. */
	struct words flags;
	uint64_t only; /* the address of the one copy that is meant, or 0 for all */
};

struct patchset {
	struct patchset_entry *entries;
	size_t count;
};

struct patchset_entry patchset_entry_copy(const struct patchset_entry *entry);
void patchset_entry_free(struct patchset_entry *entry);
void patchset_free(struct patchset *set);
