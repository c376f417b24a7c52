/* What commands do before and after their call. */
#pragma once

#include "client/invocation.h"

struct error *prepare_write(struct invocation *invocation);

/* Moves an optional operand to the local option "file". */
struct error *prepare_file_operand(struct invocation *invocation);

/* Makes the path in the parameter `name` absolute. prepare_path() does so for "path". */
struct error *make_absolute(struct invocation *invocation, const char *name);
struct error *prepare_path(struct invocation *invocation);

struct error *run_kernels(struct invocation *invocation, json_t **result);
struct error *run_shutdown(struct invocation *invocation, json_t **result);

/* Returns only if the program cannot be started. */
struct error *exec_attachable(struct invocation *invocation);
