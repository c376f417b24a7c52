/* The kernels and device functions that a file of new code defines. */
#pragma once

#include "engine/snapshot.h"
#include "linker/instances.h"
#include "linker/name_index.h"
#include "linker/sources.h"

struct definitions {
	struct build *file;  /* the file that the user gave */
	struct build *build; /* `file`, or one of its parts */
	struct sources sources;
	struct name_index names;
	struct instances instances;
	struct variant variant; /* the variant in which definitions_list() found the kernels */
	const char *from;	/* the name that the user has picked in the file, or NULL */
};

struct definitions definitions_open(struct build *file, struct build *build);
void definitions_free(struct definitions *definitions);

/* Lists the kernels alone, as the file has them in this variant. */
struct error *definitions_list_kernels(struct definitions *definitions,
				       const struct variant *variant);

/*
 * Lists the file's kernels and functions that may match the program's, including the loaded
 * instances of the file's templates. A later call compiles only for what is new in the program.
 */
struct error *definitions_list(struct definitions *definitions, const struct name_index *residents);

/* The definition with the name of a function of the program, or NULL. */
const struct named *definitions_find(const struct definitions *definitions,
				     struct function *function);

/* Whether the resident is an instance of a kernel template that the file or a header defines. */
bool definitions_have_template(const struct definitions *definitions, const struct named *resident);

/*
 * Returns the resident function as a subject, with any template instantiation that the file needs.
 */
struct subject definitions_subject(const struct definitions *definitions,
				   const struct named *resident);

/*
 * Call this within a command. Sets *ret to false if the resident function belongs to another part
 * of the file.
 */
struct error *definitions_are_for(const struct definitions *definitions, struct snapshot *snapshot,
				  const struct named *resident, bool *ret);
