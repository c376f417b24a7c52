/* Finding where new code faults, by running it again in a separate sandbox under the debugger. */
#pragma once

#include "base/words.h"
#include "compiler/build.h"
#include "trial/replay.h"

/* Every member but `cause` is set only if the driver reports it. */
struct trial_fault {
	char *cause;
	char *instruction; /* NULL if unknown, and then `offset` is unknown too */
	uint64_t offset;
	struct words chain; /* the source line, and the call sites at which it was inlined */
	bool has_block, has_thread, has_address;
	struct triple block, thread;
	uint64_t address;
};

void trial_fault_free(struct trial_fault *fault);

/*
 * Locates the kernel's fault. If `product`, which the kernel comes from, is given, source that was
 * built without line information is compiled again with it.
 */
struct error *fault_locate(const struct replay *replay, const struct captured_kernel *kernel,
			   const struct build *build, const struct product *product,
			   struct trial_fault *ret);
