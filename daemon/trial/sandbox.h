/* Starting cudalive-sandbox for a capture, and calling it. */
#pragma once

#include <sys/types.h>

#include "capture/capture.h"
#include "wire/sandbox.h"

/* Neither a capture nor a sandbox takes the last of a GPU's memory, which the program may need. */
#define PROGRAMS_SPARE_BYTES (UINT64_C(1) << 30)

/* Where a sandbox runs. All zero is the daemon's first GPU. */
struct sandbox_place {
	pid_t program;
	struct gpu_id gpu;
};

/* All zero is a sandbox that is not running. */
struct sandbox {
	pid_t pid;
	int socket, description;
	struct bytes memory; /* shared with the sandbox process */
};

bool sandbox_is_running(const struct sandbox *sandbox);

/*
 * Starts a sandbox in which each run begins with `memory`. After an error from any call below, the
 * sandbox is not running.
 */
struct error *sandbox_start(struct sandbox *sandbox, const struct sandbox_place *place,
			    const struct capture *capture, const struct bytes *memory);
void sandbox_stop(struct sandbox *sandbox);

/* Makes every later run start with `bytes` at `offset`. */
struct error *sandbox_set(struct sandbox *sandbox, uint64_t offset, const struct bytes *bytes);

/* Loads the kernel of `described`, with its variables. */
struct error *sandbox_load(struct sandbox *sandbox, enum slot slot, const struct capture *described,
			   struct sandbox_reply *reply);

struct error *sandbox_call(struct sandbox *sandbox, const struct sandbox_request *request,
			   struct sandbox_reply *reply);

/* Sends a request and does not wait for the reply. */
void sandbox_send(const struct sandbox *sandbox, const struct sandbox_request *request);
