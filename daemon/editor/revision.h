/*
 * One function on its way from the program, through a change of its linear listing, and back. The
 * steps that run tools need no lock, since a revision owns all that it has read.
 */
#pragma once

#include "editor/layout.h"
#include "engine/draft.h"

struct revision {
	struct site site;
	struct cubin_function elf; /* its name is the site's */
	uint32_t arch;
	uint64_t redirect; /* as in struct function */
	uint32_t probe;	   /* the patch of one that is in it, or 0 */
	struct bytes resident, loaded;
	struct annex *annexes;
	size_t annex_count;
	struct linear_listing old, changed;
	/* Only where probes may hide a USETMAXREG or a path to one: the code without them. */
	struct bytes unprobed_code;
	struct linear_listing unprobed;
	size_t *origins; /* for each changed line: the old one that it comes from, or NOWHERE */
	struct layout layout;
	struct allocation allocation;
};

struct revisions {
	struct revision *items;
	size_t count;
};

void revision_free(struct revision *revision);
void revisions_free(struct revisions *revisions);

/* Within a command. revision_free() is owed after an error too. */
struct error *revision_open(struct program *program, struct function *function,
			    struct revision *ret);

/* Without the lock: fills in `old`. */
struct error *revision_read(struct revision *revision);

/* Without the lock: fills in `changed` from its words, and takes the slot map. */
struct error *revision_change(struct revision *revision, const word_t *words,
			      struct slot_map slot_map);

/* Without the lock: fills in `changed` from code that may branch to another process's annexes. */
struct error *revision_import(struct revision *revision, uint8_t *code, const struct annex *foreign,
			      size_t foreign_count);

/* Without the lock: lays `changed` out as if its annex followed the function. Finds any obstacle.
 */
struct error *revision_try(struct revision *revision);

/* Lays each out for good. Takes the lock only to allocate the annexes, and releases it.
 */
struct error *revisions_place(struct program_lock *lock, struct revision *revisions, size_t count);

/* Within a command: the function's function copy, if it is still as it was read. */
struct error *revision_function_copy(const struct revision *revision, struct program_lock *lock,
				     struct draft *draft, struct function_copy **ret);

/* Likewise, and puts the layout there. */
struct error *revision_draft(const struct revision *revision, struct program_lock *lock,
			     struct draft *draft);
