/* Starting cudalive-gpu, and calling it. */
#pragma once

#include <sys/types.h>

#include "wire/helper.h"

/* All zero is a helper that does not run yet. */
struct helper {
	pid_t pid;
	int socket;
};

bool helper_running(const struct helper *helper);

/* Starts the helper when it is not running. */
struct error *helper_call(struct helper *helper, struct helper_request request,
			  struct helper_reply *reply);

void helper_stop(struct helper *helper);
