/* What a waiting patch keeps: its patch set, and the loaded kernels that it has met. */
#pragma once

#include "engine/patchset.h"

/* A loaded function. One that is loaded again, even at the same address, is another. */
struct copy_id {
	uint64_t module_id, module_number, address;
};

/* What became of one copy. No copy is met twice, so one that the user has reverted stays so. */
struct meeting {
	struct copy_id copy;
	uint32_t patch; /* 0 if none was made; it may have been reverted since */
	char *failure;	/* why a launch has run the old code, or NULL */
};

struct wait {
	struct patchset set; /* one replacement, or else edits */
	struct meeting *meetings;
	size_t meeting_count;
};

void wait_destroy(struct wait *wait);
