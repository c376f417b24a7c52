/* A hook is a CUDA C++ function that a probe runs in the middle of a kernel. */
#pragma once

#include "compiler/build.h"
#include "linker/payload.h"
#include "prober/ring.h"
#include "prober/stage.h"

/*
 * The hook's mailbox lies above its frame. It holds the hook's record, in the ring's format, and
 * then, from this offset, the registers that --registers lists.
 */
enum { MAILBOX_REGISTERS = 4 * HOOK_WORDS };

struct hook {
	const struct product *product; /* the build's */
	uint32_t section;
	uint32_t registers; /* the hook uses the registers below this number */
	uint32_t stack;	    /* including its callees */
	/* Filled in by hook_link(). */
	uint64_t entrance;    /* in the payload */
	uint32_t frame;	      /* the size of the frame that the probe makes for the hook */
	unsigned convergence; /* a barrier that is free for the probe */
};

/* Reads the hook's source file into a build whose flags are already set. */
struct error *hook_read(struct build *build, const char *path);

/* Compiles the hook for a site at which threads have `registers` registers. */
struct error *hook_compile(struct build *build, const char *name, const struct stage *stage,
			   uint32_t registers, const struct recipe *recipe, struct hook *ret);

/*
 * hook_link() copies the hook into the payload. Each exit of the hook becomes a jump, whose fixup
 * leads to PLACE_RETURN.
 */
#define PLACE_RETURN PLACE_SERVICE
struct error *hook_link(struct hook *hook, const struct stage *stage, struct payload *payload,
			struct words *warnings);
