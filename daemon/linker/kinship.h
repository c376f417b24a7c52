/* The evidence on whether a resident kernel or function was compiled from a file. */
#pragma once

#include "linker/definitions.h"
#include "linker/project.h"

struct kinship {
	struct source_origin origin;
	bool is_internal; /* static, or in an anonymous namespace */
	/* Other files may be compiled with the same definition: a template's, or a header's. */
	bool is_shared;
	unsigned file_fit;	/* path_fit() of the file that its line table names */
	bool same_id, other_id; /* whether internal names show this file, or another */
	bool other_file;	/* whether the line table shows another */
	/* Of its module's other kernels. Both are 0 where nvlink has put several files together. */
	size_t known, unknown; /* how many the file defines, and does not */
	bool knows_external;   /* one of the first kind can have only one definition */
	bool file_has_more;    /* the file has a kernel that the module lacks */
	const char *sibling;   /* the demangled name of one, or NULL */
};

bool kinship_is_internal(const struct resident_module *resident_module,
			 const struct subject *subject);

/* Within a command. */
struct error *kinship_of(struct project *project, const struct definitions *definitions,
			 const struct named *resident, struct kinship *ret);

/* Whether the evidence points to the file, or to another. Neither may be so. */
bool kinship_is_close(const struct kinship *kinship);
bool kinship_is_foreign(const struct kinship *kinship);

/* Whether the file is neither the source of a foreign resident, nor a copy or an excerpt of that.
 */
bool kinship_is_other_source(const struct kinship *kinship, const struct definitions *definitions);

/* Such as "from /src/two.cu" or "beside shift(float*)"; or NULL. The caller frees it. */
char *kinship_describe(const struct kinship *kinship);
