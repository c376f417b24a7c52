/* Checks a Triton kernel's launch against the metadata that Triton writes beside its code. */
#pragma once

#include "methods/handlers.h"

/*
 * Returns the path of the metadata for PTX or a cubin. `path` must be absolute. The caller frees
 * the result.
 */
char *triton_metadata_path(const char *path);

/*
 * Gives a redirect its block and shared memory from the metadata, and checks an entry jump against
 * a real launch. Accepts any code that is not Triton's. Call it within the command that made the
 * project's jobs.
 */
struct error *triton_check_launches(const struct call *call, struct project *project);
