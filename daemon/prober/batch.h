/*
 * A batch is a group of probes of one kind at several places. All are checked, then installed
 * together.
 */
#pragma once

#include "backend/look.h"
#include "prober/lines.h"
#include "prober/trampoline.h"

struct probe_site {
	char *place;	       /* as typed */
	struct stage *stage;   /* NULL if the place was not found */
	struct line_code code; /* the offsets to choose from */
	uint64_t offset;
	bool after;	   /* the probe runs after the instruction */
	char *instruction; /* the text of the instruction at `offset`, unless the site is refused */
	struct error *refusal;
	struct trampoline trampoline;
	struct span allocation, ring;
	struct words listing; /* of its code, as nvdisasm reads it */
	uint32_t patch;
};

/* The caller sets the members up to `recipe`. */
struct batch {
	struct program_lock *lock;
	struct live *live; /* NULL for a file */
	const struct progress *progress;
	const char *print, *condition, *hook; /* as typed, or NULL */
	struct build *build;		      /* of the hook */
	bool keep_going, force;
	bool timed;	  /* the one place is a kernel, whose entry and exits get stamps */
	uint32_t beneath; /* a redirect whose old kernel, which does not run now, is meant; or 0 */
	struct recipe recipe;
	struct snapshot snapshot;
	struct stage **stages;
	struct probe_site *sites;
	size_t stage_count, site_count;
	struct words warnings;
	struct commit_result result;
};

struct error *not_a_kernel_error(void);

void batch_free(struct batch *batch);

/* Returns the batch to its initial state. */
void batch_reset(struct batch *batch);

/* Finds the places, and reads their functions. It keeps the lock, unless a place is a source line.
 */
struct error *batch_resolve(struct batch *batch, const struct words *places);

/* Generates the probes' code. This and batch_install() release the lock while tools run. */
struct error *batch_build(struct batch *batch);

/* Installs the probes. A dry run links the code for a dummy address, reads it back, and stops. */
struct error *batch_install(struct batch *batch, const struct change_options *options,
			    bool dry_run);

/* Counts the threads that have hit the probe. Call this within a command. */
struct error *probe_hits(struct live *live, const struct binding *probe, uint64_t *ret);
