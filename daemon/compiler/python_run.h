/* Running the Triton front end, which is daemon/triton/, with a process's own Python and Triton. */
#pragma once

#include <sys/types.h>

#include "base/text.h"

/*
 * `request` and `reply` are JSON, as daemon/triton/protocol.py defines. The front end runs in
 * `folder`, and writes its cubins there. It is cancelled and limited in time as any tool is.
 */
struct error *python_run(pid_t pid, const char *request, const char *folder, struct bytes *reply);
