/* A capture together with the sandbox that runs it, and what is known of the unchanged kernel. */
#pragma once

#include "trial/buffers.h"
#include "trial/kernel.h"
#include "trial/sandbox.h"

/* The caller sets `capture` and `place`, and zeroes the rest. */
struct replay {
	struct capture capture;
	struct sandbox_place place;
	/* From replay_open(). */
	struct opened_kernel old;
	struct buffers buffers;
	struct sandbox sandbox;
	/* From replay_establish_trust(). */
	struct bytes start; /* the memory before the launch, with poison in what is only written */
	struct bytes expected; /* the memory as the old kernel leaves it */
	struct bytes other;    /* the result of another run, if it differs; else empty */
	double old_us;
	char *distrust; /* why the capture is not trusted, as a clause; NULL if it is trusted */
};

/*
 * Opens the captured kernel and finds its buffers. Needs no GPU. Call replay_free() even after an
 * error.
 */
struct error *replay_open(struct replay *replay);
void replay_free(struct replay *replay);

/* Starts the sandbox and loads the old kernel, unless the sandbox is already running. */
struct error *replay_revive(struct replay *replay);

/* Loads a kernel into `sandbox`, which may be any sandbox started for this replay. */
struct error *replay_load(const struct replay *replay, struct sandbox *sandbox, enum slot slot,
			  const struct captured_kernel *kernel, const struct object *object,
			  struct sandbox_reply *reply);

/* Runs the slot's kernel. A successful launch leaves its result in the sandbox's `memory`. */
struct error *replay_run(struct replay *replay, enum slot slot, uint32_t limit_ms,
			 struct sandbox_reply *reply);

/* How long a launch may take before it counts as hung, unless the user says otherwise. */
uint32_t replay_limit_ms(const struct replay *replay);

/* Fails unless the host has room for all the copies that a replay makes of `size` bytes. */
struct error *replay_check_host(uint64_t size);
