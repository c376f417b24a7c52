/* For each target, the sources as its program was built from them, as far as that is known. */
#pragma once

#include "change/targets.h"
#include "compiler/build.h"
#include "compiler/host_changes.h"

struct source_comparison {
	struct source_snapshot current; /* empty without a baseline */
	struct host_changes *changes;	/* NULL without a baseline, or when no text differs */
	/* The baseline's source, with the current flags and headers; or all zero. */
	struct build baseline;
	bool same_headers;
	bool lacks_baseline; /* a running program's source launches kernels but has no baseline */
};

/* Compares the build's source with its baseline. The target is locked, and *ret starts as zeros. */
void baseline_compare(const struct target *target, const struct build *build,
		      struct source_comparison *ret);

/*
 * Fails if a header has changed since the comparison, which then may not match the compiled code.
 */
struct error *source_comparison_check_current(const struct source_comparison *comparison,
					      const struct build *build);
void source_comparison_free(struct source_comparison *comparison);
