/*
 * A probe set is one temporary patch that leads many instructions, of many kernels of one GPU, to
 * code of cudalive's own. It is laid in one transaction, and taken off when its command ends.
 */
#pragma once

#include "cubin/word.h"
#include "engine/revert.h"
#include "linker/payload.h"

/* Starts with the members up to `payload`, which has its architecture and its device. */
struct probe_set {
	const char *command; /* as patches shows it */
	struct payload payload;
	bool relies_on_code; /* as in a patch */
	struct span
		shared; /* optional: memory of an earlier probe set's, which this one uses too */
	struct probe_set_site {
		uint64_t function, offset; /* the address of a kernel, and one in that */
		word_t word;		   /* that is expected there */
		uint64_t code;		   /* in the payload */
	} * sites;
	size_t site_count;
	struct allocation allocation;
};

/* Takes the lock. */
struct error *probe_set_find_allocation(struct probe_set *probe_set, struct program_lock *lock);

/*
 * Takes the lock, and starts a command. The payload has been finished. The sites of each kernel lie
 * together. Its patch is added to `patches`, also where the outcome is unknown.
 */
struct error *probe_set_lay(const struct probe_set *probe_set, struct program_lock *lock,
			    const struct change_options *options, struct id_list *patches);
void probe_set_free(struct probe_set *probe_set);

/*
 * Needs the lock. Fails if another request has reverted one of them. Drops those but the first
 * whose kernels have all gone.
 */
struct error *probe_sets_check(struct program *program, struct id_list *patches);

/* Takes the lock, also for a request that has been cancelled, and empties the list. */
struct error *probe_sets_take_off(struct program_lock *lock, struct id_list *patches,
				  const struct change_options *options);
