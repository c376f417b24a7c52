/* Reading and writing the data that people name. */
#pragma once

#include "backend/look.h"
#include "base/words.h"
#include "engine/program.h"
#include "inspector/term.h"

/* The user's arguments, as typed. Only `what` is required. */
struct wording {
	const char *what, *type;
	const char *kernel, *block, *thread; /* whose shared memory or registers */
	uint32_t count;		    /* 0 means a variable's whole length, or else one value */
	const struct words *values; /* to write, in place of a count */
};

struct reference {
	struct access access;
	const struct datatype *type;
	uint32_t count;
	struct function *kernel; /* NULL for global memory, and for a kernel of the driver's */
	struct triple thread;
	uint64_t address;	/* in the user's terms: for shared memory, an offset */
	uint8_t *old, *written; /* `count` values each; `written` is NULL after a read */
};

/* Reads or writes the named data, within a command. Call reference_free() even after an error. */
struct error *reference_visit(struct program *program, struct live *live,
			      const struct wording *wording, struct reference *ret);
void reference_free(struct reference *reference);

struct triple thread_of_lane(const struct warp_state *warp, uint32_t lane);
