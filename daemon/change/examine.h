/* Trying a project's new code in a sandbox, before any of it goes into the program. */
#pragma once

#include "change/request.h"
#include "linker/project.h"
#include "trial/trial.h"

/* The caller sets the members up to `guard`, or starts from examination_for_check(). */
struct examination {
	struct trial_settings settings;
	/*
	 * Set for the check of replace and watch, which goes on without a trusted capture and fails
	 * only for a fault or a hang.
	 */
	bool is_check;
	const char *condition; /* the text of --if, or NULL */
	uint32_t timeout_ms;   /* how long to wait for a launch */
	double since_ms;       /* as for kept_replay_of() */
	/*
	 * The replay of a capture file, and the set whose lock guards it. If `replay` is NULL, the
	 * target's replays are used.
	 */
	struct replay *replay;
	struct kept_replays *guard;
	/* One trial for each kernel that the new code would run in. */
	struct trial *trials;
	size_t count;
	uint32_t superseded; /* the patch that now replaces one of those kernels, or 0 */
};

struct examination examination_for_check(void);
void examination_free(struct examination *examination);

/* Runs the trials. Call it within a command; on success, a command is open afterwards too. */
struct error *examine_project(struct request *request, struct project *project,
			      struct examination *examination);

/* The worst verdict of the examination's trials. */
enum verdict examination_verdict(const struct examination *examination);
