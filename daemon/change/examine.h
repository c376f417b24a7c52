/* Trying a project's new code in a sandbox, before any of it goes into the program. */
#pragma once

#include "change/request.h"
#include "linker/project.h"
#include "trial/trial.h"

/* Starts with the members up to `guard`, or from examination_for_check(). */
struct examination {
	struct trial_settings settings;
	/* A check goes on without a trusted capture, and fails only for a fault or a hang. */
	bool is_check;
	const char *condition; /* as typed, or NULL */
	uint32_t timeout_ms;   /* for a launch to come */
	double since_ms;       /* as for kept_replay_of() */
	/* Of a capture file, and then whose lock guards it. Otherwise the target's are used. */
	struct replay *replay;
	struct kept_replays *guard;
	/* One for each kernel that the new code would run in. */
	struct trial *trials;
	size_t count;
	uint32_t superseded; /* the replacement that one of those has now, or 0 */
};

struct examination examination_for_check(void);
void examination_free(struct examination *examination);

/* Within a command, as it is afterwards too unless it fails. */
struct error *examine_project(struct request *request, struct project *project,
			      struct examination *examination);

/* The worst of its trials. */
enum verdict examination_verdict(const struct examination *examination);
