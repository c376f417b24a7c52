/* Running new code on a replay, and judging it against the old kernel. */
#pragma once

#include "compiler/signature.h"
#include "trial/difference.h"
#include "trial/fault.h"
#include "trial/speed.h"

/* From the best to the worst. */
enum verdict {
	VERDICT_UNCHECKED,
	VERDICT_SAME,
	VERDICT_WITHIN_TOLERANCE,
	VERDICT_DIFFERENT,
	VERDICT_FAULTED,
	VERDICT_HUNG,
};

extern const char *const verdict_names[VERDICT_HUNG + 1];

/* All of it is borrowed. */
struct candidate {
	const struct opened_kernel *kernel;
	const struct shape *shape;
	const struct signature *signature; /* of the old kernel */
	const struct build *build;
	const struct product *product; /* the build's, if the kernel is from that; else NULL */
};

struct trial_settings {
	struct tolerance tolerance;
	struct words types; /* each is TYPE or ARGUMENT=TYPE */
	uint32_t limit_ms;  /* 0 for the replay's */
	double timing_ms;
	uint32_t least_rounds;
	bool locates_faults;
};

/* A buffer in which the new code leaves other values. */
struct mismatch {
	char *title, *name;		      /* the second is the argument's, or NULL */
	struct buffer buffer;		      /* without its variable */
	const struct datatype *type;	      /* NULL for bytes */
	struct difference difference, spread; /* the second is between two runs of the old kernel */
};

/* Starts as all zero. */
struct trial {
	char *title; /* the kernel's name, demangled */
	enum verdict verdict;
	char *reason; /* why it is unchecked, or why its capture is not trusted; else NULL */
	struct launch_facts launch; /* the program's */
	uint64_t bytes;
	struct mismatch *mismatches;
	size_t mismatch_count;
	struct trial_fault fault; /* of the last two verdicts */
	bool is_refused;	  /* that fault is only a launch that the driver does not take */
	struct speed speeds[CACHE_STATES];
	struct words warnings;
};

/* Refuses a type that is not known, before any work is done. */
struct error *trial_check_types(const struct words *types);

struct error *trial_run(struct replay *replay, const struct candidate *candidate,
			const struct trial_settings *settings, struct trial *ret);
void trial_free(struct trial *trial);
