/* The evidence on whether a resident kernel or function was compiled from a file. */
#pragma once

#include "linker/definitions.h"
#include "linker/project.h"

struct evidence {
	struct source_origin origin;
	bool is_internal; /* static, or in an anonymous namespace */
	/* Other files may be compiled with the same definition: a template's, or a header's. */
	bool is_shared;
	unsigned file_fit;	/* path_fit() of the file that the line table names */
	bool same_id, other_id; /* whether internal names show this file, or another */
	bool other_file;	/* whether the line table shows another file */
	/*
	 * Counts of the other kernels in the resident function's module. Both are 0 where nvlink
	 * has linked several files together.
	 */
	size_t known, unknown; /* how many the file defines, and does not */
	bool knows_external;   /* a `known` kernel can have only one definition in a program */
	bool file_has_more;    /* the file has a kernel that the module lacks */
	const char *sibling;   /* the demangled name of another kernel of the module, or NULL */
};

bool evidence_is_internal(const struct resident_module *resident_module,
			  const struct subject *subject);

/* Gathers the evidence for one resident function. Call this within a command. */
struct error *evidence_of(struct project *project, const struct definitions *definitions,
			  const struct named *resident, struct evidence *ret);

/* Whether the evidence points to this file (close) or to another (foreign). Both may be false. */
bool evidence_is_close(const struct evidence *evidence);
bool evidence_is_foreign(const struct evidence *evidence);

/*
 * Whether the file is neither a foreign function's source, nor a copy or an excerpt of that source.
 */
bool evidence_is_other_source(const struct evidence *evidence,
			      const struct definitions *definitions);

/*
 * Describes the origin, such as "from /src/two.cu" or "beside shift(float*)", or returns NULL. The
 * caller frees the text.
 */
char *evidence_describe(const struct evidence *evidence);
