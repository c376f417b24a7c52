/* A CUDA C++ function, made to run in the midst of a kernel. */
#pragma once

#include "compiler/build.h"
#include "linker/payload.h"
#include "prober/ring.h"
#include "prober/stage.h"

/* Above the hook's frame lies its mailbox: its record as the ring has it, and the chosen registers.
 */
enum { MAILBOX_REGISTERS = 4 * HOOK_WORDS };

struct hook {
	const struct product *product; /* the build's */
	uint32_t section;
	uint32_t registers; /* it uses those below */
	uint32_t stack;	    /* with all that it calls */
	/* Filled in by hook_link(). */
	uint64_t entrance;    /* in the payload */
	uint32_t frame;	      /* which the probe makes for it */
	unsigned convergence; /* a barrier that is free for the probe */
};

/* Reads the file into a build that has its flags. */
struct error *hook_read(struct build *build, const char *path);

/* For a place at which threads have that many registers. */
struct error *hook_compile(struct build *build, const char *name, const struct stage *stage,
			   uint32_t registers, const struct recipe *recipe, struct hook *ret);

/* Puts a copy into the payload. Each way out of it is a jump, whose fixup leads to PLACE_RETURN. */
#define PLACE_RETURN PLACE_SERVICE
struct error *hook_link(struct hook *hook, const struct stage *stage, struct payload *payload,
			struct words *warnings);
