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
	uint32_t probe;	   /* the id of a probe in the function, or 0 */
	struct bytes resident, loaded;
	struct annex *annexes;
	size_t annex_count;
	struct linear_listing old, changed;
	/*
	 * The code without its probes. Set only if a probe may hide a USETMAXREG or a path to a
	 * USETMAXREG.
	 */
	struct bytes unprobed_code;
	struct linear_listing unprobed;
	size_t *origins; /* for each line of `changed`: its line in `old`, or NOWHERE */
	struct layout layout;
	struct allocation allocation;
};

struct revisions {
	struct revision *items;
	size_t count;
};

void revision_free(struct revision *revision);
void revisions_free(struct revisions *revisions);

/*
 * Within a command: copies the function's code and annexes into a new revision. Call
 * revision_free() even after an error.
 */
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

/*
 * Without the lock: lays `changed` out as if its annex followed the function. Fails if no layout is
 * possible.
 */
struct error *revision_try(struct revision *revision);

/*
 * Lays out each revision at its final address. Takes the lock only to allocate the annexes, and
 * then releases it.
 */
struct error *revisions_place(struct program_lock *lock, struct revision *revisions, size_t count);

/*
 * Within a command: returns the draft's copy of the function. Fails if the function has changed
 * since revision_open().
 */
struct error *revision_function_copy(const struct revision *revision, struct program_lock *lock,
				     struct draft *draft, struct function_copy **ret);

/* Calls revision_function_copy(), and puts the revision's layout into that copy. */
struct error *revision_draft(const struct revision *revision, struct program_lock *lock,
			     struct draft *draft);
