/* The new code that a patch or a patch set carries. */
#pragma once

#include "base/text.h"
#include "compiler/shape.h"
#include "cubin/digest.h"

/* Code in an arena, to which a patch branches. The engine does not look into it. */
struct annex {
	uint64_t address;
	struct bytes content;
};

/* New code for a whole kernel or device function. */
struct replacement {
	char *name, *from; /* mangled: in the program, and in the cubin */
	char *source;	   /* the file that it was made from */
	struct bytes cubin;
	struct digest digest;	 /* of the new code, to tell whether a file has changed it */
	struct shape_text shape; /* of a redirect's launches, without the source's names */
};

struct replacement *replacement_copy(const struct replacement *replacement);

void replacement_destroy(struct replacement *replacement);
