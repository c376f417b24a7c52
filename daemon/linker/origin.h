/* Which source files a cubin's functions come from, by its line table and its internal names. */
#pragma once

#include "base/words.h"
#include "cubin/object.h"

/* Each member is NULL when nothing tells. */
struct source_origin {
	const char *file; /* the path of the file with its definition, which may be a header */
	const char *id;	  /* that of the file that was compiled, as file_id_of() gives it */
};

struct origins {
	const struct object *object;
	char **files; /* by section */
	struct words ids;
	bool several; /* nvlink may have put several files together in it */
};

/* The object outlives the result. */
struct origins origins_read(const struct object *object);
void origins_free(struct origins *origins);

/* Of a function, or of the kernels' copies of one. It stays the origins'. */
struct source_origin origin_of(const struct origins *origins, const char *name);

/*
 * The symbol that code of this origin means by the name, or 0. Another file's static variable or
 * function is not meant. *in_doubt is set when there is one whose file may or may not be that.
 */
uint32_t origin_symbol(const struct origins *origins, struct source_origin origin, const char *name,
		       bool *in_doubt);

/*
 * How well a recorded path fits a file: 0 for another file, PATH_SAME for this one, and for a path
 * that no longer exists, the number of names at its end that are the file's.
 */
enum { PATH_SAME = 1 << 16 };
unsigned path_fit(const char *recorded, const char *path);
