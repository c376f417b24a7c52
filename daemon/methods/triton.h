/* Holding a Triton kernel to the launch that it needs, which Triton writes beside its code. */
#pragma once

#include "methods/handlers.h"

/* Where the metadata of PTX or a cubin would be. The path is absolute; the caller frees the result.
 */
char *triton_metadata_path(const char *path);

/*
 * Within the command that made the project's jobs. A redirect gets its block and shared memory from
 * the metadata, and an entry jump is held to a launch. It passes any code that is not Triton's.
 */
struct error *triton_check_launches(const struct call *call, struct project *project);
