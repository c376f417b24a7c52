/* Corrects how the worker's copy of the debugger library uses its sockets. */
#pragma once

#include <sys/types.h>

#include "worker/libcuda.h"

/*
 * Call connection_expect() before the attach is triggered, and connection_forget() once the hold
 * has ended.
 */
void connection_expect(pid_t target);
void connection_forget(void);

/* Calls the API's initialize(), during which the target hears nothing from the library. */
CUDBGResult connection_initialize(CUDBGAPI api);
