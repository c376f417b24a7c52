/*
 * A probe set is one temporary patch that diverts many instructions, in many kernels of one GPU, to
 * cudalive's own code. It is applied in one transaction, and reverted when its command ends.
 */
#pragma once

#include "cubin/word.h"
#include "engine/revert.h"
#include "linker/payload.h"

/* The caller sets the members up to `payload`, including the payload's architecture and device. */
struct probe_set {
	const char *command; /* as `cudaliv patches` shows it */
	struct payload payload;
	bool relies_on_code; /* as in a patch */
	struct span
		shared; /* optional: memory of an earlier probe set's, which this one uses too */
	struct probe_set_site {
		uint64_t function, offset; /* a kernel's address, and an offset in it */
		word_t word;		   /* the instruction expected there */
		uint64_t code;		   /* the offset in the payload to jump to */
	} * sites;
	size_t site_count;
	struct allocation allocation;
};

/* Takes the lock, and finds GPU memory for the payload. */
struct error *probe_set_find_allocation(struct probe_set *probe_set, struct program_lock *lock);

/*
 * Takes the lock, starts a command, and applies the probe set. The payload must be finished, and
 * the sites of each kernel adjacent. The patch's id is added to `patches`, even if the outcome is
 * unknown.
 */
struct error *probe_set_lay(const struct probe_set *probe_set, struct program_lock *lock,
			    const struct change_options *options, struct id_list *patches);
void probe_set_free(struct probe_set *probe_set);

/*
 * Needs the lock. Fails if another request has reverted one of the patches. Drops each patch,
 * except the first, whose kernels have all been unloaded.
 */
struct error *probe_sets_check(struct program *program, struct id_list *patches);

/* Takes the lock, even for a cancelled request, reverts the patches, and empties the list. */
struct error *probe_sets_take_off(struct program_lock *lock, struct id_list *patches,
				  const struct change_options *options);
