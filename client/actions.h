/* What commands do beyond one call: reading and writing the user's files, mostly. */
#pragma once

#include "base/text.h"
#include "client/commands.h"

/* A file, or the standard input for "-". */
struct error *read_input(const char *path, struct bytes *ret);

struct error *prepare_write(struct invocation *invocation);
struct error *prepare_apply(struct invocation *invocation);

/* Moves an optional operand to the local option "file". */
struct error *prepare_file_operand(struct invocation *invocation);

/* Makes the parameter "path" absolute. */
struct error *prepare_path(struct invocation *invocation);

struct error *run_kernels(struct invocation *invocation, json_t **result);
struct error *run_export(struct invocation *invocation, json_t **result);
struct error *run_shutdown(struct invocation *invocation, json_t **result);

/* Returns only if the program cannot be started. */
struct error *exec_attachable(struct invocation *invocation);
