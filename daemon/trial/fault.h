/* Where new code faults. A sandbox of its own runs it once more, under the debugger. */
#pragma once

#include "base/words.h"
#include "compiler/build.h"
#include "trial/replay.h"

/* All but the cause is as far as the driver tells. */
struct trial_fault {
	char *cause;
	char *instruction; /* NULL if unknown, and then `offset` is too */
	uint64_t offset;
	struct words chain; /* its line, and those at which that was inlined */
	bool has_block, has_thread, has_address;
	struct triple block, thread;
	uint64_t address;
};

void trial_fault_free(struct trial_fault *fault);

/* With the product that the kernel is, source without line information is compiled again. */
struct error *fault_locate(const struct replay *replay, const struct captured_kernel *kernel,
			   const struct build *build, const struct product *product,
			   struct trial_fault *ret);
