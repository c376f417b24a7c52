/* Patches independent of any process: net changes to code that is known by its hash. */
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
	struct digest digest; /* as function_portable_digest() gives it */
	struct change *changes;
	size_t change_count;
	struct annex *annexes; /* as patch_list_annexes() gives them */
	size_t annex_count;
	struct replacement *replacement; /* in place of changes; has only its names and its cubin */
	uint32_t patch;			 /* for a replacement: the id of the exported patch */
	/*
	 * The flags of a replacement that waits by name, whose `size` is 0. See linker/preview.h.
	 */
	struct words flags;
	uint64_t only; /* the address of the only loaded copy to patch, or 0 for all */
};

struct patchset {
	struct patchset_entry *entries;
	size_t count;
};

struct patchset_entry patchset_entry_copy(const struct patchset_entry *entry);
void patchset_entry_free(struct patchset_entry *entry);
void patchset_free(struct patchset *set);
