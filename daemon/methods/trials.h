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

/* Makes the "checks" entry for a kernel that no sandbox has run. */
json_t *json_unchecked(const char *title, const char *reason);

/* Makes the JSON members that describe a launch's shape. */
json_t *json_launch_facts(const struct launch_facts *launch);

/* Makes the JSON members that say which argument or variable points to a buffer. */
json_t *json_buffer(const struct buffer *buffer, const char *title);

/* Adds the trials' warnings to the result. */
void warn_of_trials(json_t *result, const struct examination *examination);

/* What the trials of a sweep have in common. */
struct trial_share {
	double since_ms;
	struct kept_replays kept;
	struct replay replay;	     /* the replay of a capture file */
	bool is_in_table;	     /* set in a sweep, which does not locate faults */
	_Atomic uint32_t superseded; /* as in an examination */
};

/* kernel.try with "sweep", for a call that has a live target or a share with a replay. */
struct error *call_sweep(struct call *call, struct trial_share *share);
