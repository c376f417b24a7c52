/* What code.replace, kernel.try and the methods about captures share. */
#pragma once

#include "change/examine.h"
#include "methods/handlers.h"

/* code.replace, for the loaded kernels. The examination may be NULL. */
struct error *call_replace_examined(struct call *call, struct examination *examination,
				    bool is_only_tried);

/* Whether code.replace is to check its new code. */
bool call_checks(const struct call *call);

json_t *json_trials(const struct examination *examination);

/* The entry of a kernel that no sandbox has run. */
json_t *json_unchecked(const char *title, const char *reason);

/* The members that tell of a launch's shape. */
json_t *json_launch_facts(const struct launch_facts *launch);

/* Those that tell what leads to a buffer. */
json_t *json_buffer(const struct buffer *buffer, const char *title);

/* Adds the trials' warnings to the result. */
void warn_of_trials(json_t *result, const struct examination *examination);

/* What the trials of a sweep have in common. */
struct trial_share {
	double since_ms;
	struct kept_replays kept;
	struct replay replay;	     /* of a capture file */
	bool is_in_table;	     /* a fault's place is not looked for */
	_Atomic uint32_t superseded; /* as in an examination */
};

/* kernel.try with "sweep", for a call that has a live target or a share with a replay. */
struct error *call_sweep(struct call *call, struct trial_share *share);
