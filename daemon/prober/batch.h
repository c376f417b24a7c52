/* Probes of one kind on their way to several places. They are checked first, and made together. */
#pragma once

#include "backend/look.h"
#include "prober/lines.h"
#include "prober/trampoline.h"

struct probe_site {
	char *place;	       /* as typed */
	struct stage *stage;   /* NULL if the place was not found */
	struct line_code code; /* the offsets to choose from */
	uint64_t offset;
	bool after;	   /* the probe runs once the instruction has */
	char *instruction; /* the text of the one at the offset, unless it is refused */
	struct error *refusal;
	struct trampoline trampoline;
	struct span allocation, ring;
	struct words listing; /* of its code, as nvdisasm reads it */
	uint32_t patch;
};

/* Starts with the members up to `recipe` set. */
struct batch {
	struct program_lock *lock;
	struct live *live; /* NULL for a file */
	const struct progress *progress;
	const char *print, *condition, *hook; /* as typed, or NULL */
	struct build *build;		      /* of the hook */
	bool keep_going, force;
	bool timed;	  /* the one place is a kernel, whose entry and exits get stamps */
	uint32_t beneath; /* a redirect whose old kernel is meant, although it does not run now; or
			     0 */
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

/* Takes it back to how it started. */
void batch_reset(struct batch *batch);

/* Finds the places, and reads their functions. It keeps the lock, unless a place is a source line.
 */
struct error *batch_resolve(struct batch *batch, const struct words *places);

/* Makes the probes' code. This and the next release the lock while tools run. */
struct error *batch_build(struct batch *batch);

/* A dry run stops once the code has been made and read back, for an address of its own choice. */
struct error *batch_install(struct batch *batch, const struct change_options *options,
			    bool dry_run);

/* Within a command: how many threads have hit the probe. */
struct error *probe_hits(struct live *live, const struct binding *probe, uint64_t *ret);
