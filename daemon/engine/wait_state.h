/* What a waiting patch keeps: its patch set, and the loaded kernels that it has met. */
#pragma once

#include "engine/patchset.h"

/*
 * Identifies a loaded function. A function that is loaded again, even at the same address, gets a
 * different copy_id.
 */
struct copy_id {
	uint64_t module_id, module_number, address;
};

/*
 * The outcome of applying a waiting patch to one loaded copy of a kernel. No copy is handled twice,
 * so a copy that the user has reverted stays reverted.
 */
struct wait_outcome {
	struct copy_id copy;
	uint32_t patch; /* 0 if none was made; it may have been reverted since */
	char *failure;	/* why a launch has run the old code, or NULL */
};

struct wait {
	struct patchset set; /* one replacement, or else edits */
	struct wait_outcome *outcomes;
	size_t outcome_count;
};

void wait_destroy(struct wait *wait);
