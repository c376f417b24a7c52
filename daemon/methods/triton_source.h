/* Replacing Triton kernels from a Python file, through the front end in daemon/triton/. */
#pragma once

#include "change/replace.h"
#include "methods/handlers.h"

/* The caller sets `call` and `file`, and zeroes the rest. */
struct triton_source {
	const struct call *call;
	const struct build *file;
	struct build **cubins; /* the project's jobs refer to them */
	size_t cubin_count;
	double compile_ms;
};

void triton_source_free(struct triton_source *source);

/* These two stand in for changes_resolve() and changes_add(). */
void triton_source_resolve(const struct triton_source *source, struct snapshot *snapshot);
struct error *triton_source_add(struct triton_source *source, struct project *project);

/*
 * source.baseline. The front end finds out how the file's loaded kernels were compiled, which is
 * quickest before an edit.
 */
struct error *triton_source_learn(struct call *call, const struct build *file);
