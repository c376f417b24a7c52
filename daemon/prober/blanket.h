/*
 * A blanket is one temporary patch that leads many instructions, of many kernels of one GPU, to
 * code of cudalive's own. It is laid in one transaction, and taken off when its command ends.
 */
#pragma once

#include "cubin/word.h"
#include "engine/revert.h"
#include "linker/payload.h"

/* Starts with the members up to `payload`, which has its architecture and its device. */
struct blanket {
	const char *command; /* as patches shows it */
	struct payload payload;
	bool relies_on_code; /* as in a patch */
	struct span shared;  /* optional: memory of an earlier blanket's, which this one uses too */
	struct blanket_site {
		uint64_t function, offset; /* the address of a kernel, and one in that */
		word_t word;		   /* that is expected there */
		uint64_t code;		   /* in the payload */
	} * sites;
	size_t site_count;
	struct room room;
};

/* Takes the lock. */
struct error *blanket_find_room(struct blanket *blanket, struct program_lock *lock);

/*
 * Takes the lock, and starts a command. The payload has been finished. The sites of each kernel lie
 * together. Its patch is added to `patches`, also where the outcome is unknown.
 */
struct error *blanket_lay(const struct blanket *blanket, struct program_lock *lock,
			  const struct change_options *options, struct id_list *patches);
void blanket_free(struct blanket *blanket);

/*
 * Needs the lock. Fails if another request has reverted one of them. Drops those but the first
 * whose kernels have all gone.
 */
struct error *blankets_check(struct program *program, struct id_list *patches);

/* Takes the lock, also for a request that has been cancelled, and empties the list. */
struct error *blankets_take_off(struct program_lock *lock, struct id_list *patches,
				const struct change_options *options);
