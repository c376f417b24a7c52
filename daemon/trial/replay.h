/* A capture together with the sandbox that runs it, and what is known of the unchanged kernel. */
#pragma once

#include "trial/buffers.h"
#include "trial/kernel.h"
#include "trial/sandbox.h"

/* Starts with its first two members set. */
struct replay {
	struct capture capture;
	struct sandbox_place place;
	/* From replay_open(). */
	struct opened_kernel old;
	struct buffers buffers;
	struct sandbox sandbox;
	/* From replay_establish_trust(). */
	struct bytes start; /* the memory before the launch, with poison in what is only written */
	struct bytes expected; /* as the old kernel leaves it */
	struct bytes other;    /* as it has left it at another run, if that differs; else empty */
	double old_us;
	char *distrust; /* a clause; NULL for a capture that is trusted */
};

/* Needs no GPU. replay_free() is owed after an error too. */
struct error *replay_open(struct replay *replay);
void replay_free(struct replay *replay);

/* Starts the sandbox with the old kernel, unless it runs. */
struct error *replay_revive(struct replay *replay);

/* In any sandbox of the replay. */
struct error *replay_load(const struct replay *replay, struct sandbox *sandbox, enum slot slot,
			  const struct captured_kernel *kernel, const struct object *object,
			  struct sandbox_reply *reply);

/* A launch that ends well leaves its memory in the sandbox's. */
struct error *replay_run(struct replay *replay, enum slot slot, uint32_t limit_ms,
			 struct sandbox_reply *reply);

/* How long a launch may take before it counts as hung, unless the user says otherwise. */
uint32_t replay_limit_ms(const struct replay *replay);

/* Fails unless the host has room for all that a replay of that much memory keeps. */
struct error *replay_check_host(uint64_t size);
