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

/* The new code to try. Every member is borrowed. */
struct candidate {
	const struct opened_kernel *kernel;
	const struct shape *shape;
	const struct signature *signature; /* of the old kernel */
	const struct build *build;
	const struct product *product; /* the build's product that has the kernel; else NULL */
};

struct trial_settings {
	struct tolerance tolerance;
	struct words types; /* each is TYPE or ARGUMENT=TYPE */
	uint32_t limit_ms;  /* 0 to use replay_limit_ms() */
	double timing_ms;
	uint32_t least_rounds;
	bool locates_faults;
};

/* A buffer in which the new code leaves other values. */
struct mismatch {
	char *title, *name;		      /* `name` is the argument's name, or NULL */
	struct buffer buffer;		      /* its `variable` is NULL */
	const struct datatype *type;	      /* NULL for bytes */
	struct difference difference, spread; /* `spread` compares two runs of the old kernel */
};

/* Starts as all zero. */
struct trial {
	char *title; /* the kernel's name, demangled */
	enum verdict verdict;
	char *reason; /* why the kernel is unchecked or its capture is not trusted; else NULL */
	struct launch_facts launch; /* the launch as the program made it */
	uint64_t bytes;
	struct mismatch *mismatches;
	size_t mismatch_count;
	struct trial_fault fault; /* for VERDICT_FAULTED and VERDICT_HUNG */
	bool is_refused;	  /* the launch was refused, so the kernel did not run */
	struct speed speeds[CACHE_STATES];
	struct words warnings;
};

/* Refuses a type that is not known, before any work is done. */
struct error *trial_check_types(const struct words *types);

struct error *trial_run(struct replay *replay, const struct candidate *candidate,
			const struct trial_settings *settings, struct trial *ret);
void trial_free(struct trial *trial);
