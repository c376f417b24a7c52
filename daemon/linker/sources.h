/* The names in a source and in its headers, apart from the system's, before any compiler has run.
 */
#pragma once

#include "compiler/build.h"
#include "compiler/declarations.h"

/* Where a kernel or device function is defined. */
enum definer {
	DEFINED_IN_FILE = 1,   /* the file that the user gave */
	DEFINED_IN_HEADER = 2, /* a header, which the given file may be too */
};

/* The names are empty for a build that is not from source. */
struct sources {
	struct words paths;
	bool is_header; /* the given file is a header */
	struct declarations declarations;
	uint8_t *definers; /* by spelling */
};

struct sources sources_read(const struct build *build);
void sources_free(struct sources *sources);

/* Both take a bare_name(). sources_define() returns bits of enum definer. */
bool sources_mention(const struct sources *sources, const char *name);
unsigned sources_define(const struct sources *sources, const char *name);

/* Like sources_define() for a kernel, which is also found where macros hide its definition. */
unsigned sources_define_kernel(const struct sources *sources, const char *name);

/* Whether the file and another each define host code that the other never mentions. */
bool sources_have_other_host_code(const struct sources *sources, const char *path);
