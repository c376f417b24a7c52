/* Which source files a cubin's functions come from, by its line table and its internal names. */
#pragma once

#include "base/words.h"
#include "cubin/object.h"

/* Each member is NULL when it is unknown. */
struct source_origin {
	const char *file; /* the path of the file that defines the function; may be a header */
	const char *id;	  /* the id of the file that was compiled, as file_id_of() gives it */
};

struct origins {
	const struct object *object;
	char **files; /* by section */
	struct words ids;
	bool several; /* nvlink may have linked several files into the cubin */
};

/* The object must outlive the result. */
struct origins origins_read(const struct object *object);
void origins_free(struct origins *origins);

/*
 * Returns the origin of a function, or of the kernels' copies of one. `origins` owns the strings.
 */
struct source_origin origin_of(const struct origins *origins, const char *name);

/*
 * Returns the symbol that `name` refers to in code of this origin, or 0. Another file's static
 * variable or function never matches. *in_doubt is set when there is a static symbol that may or
 * may not be from the origin's file.
 */
uint32_t origin_symbol(const struct origins *origins, struct source_origin origin, const char *name,
		       bool *in_doubt);

/*
 * How well a recorded path fits a file: 0 for another file, PATH_SAME for this one, and for a path
 * that no longer exists, the number of trailing components that the two paths share.
 */
enum { PATH_SAME = 1 << 16 };
unsigned path_fit(const char *recorded, const char *path);
