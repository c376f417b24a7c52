/* Corrects how the debugger library here uses its sockets. */
#pragma once

#include <sys/types.h>

#include "worker/libcuda.h"

/* From before the attach is triggered until the hold has ended. */
void connection_expect(pid_t target);
void connection_forget(void);

/* Calls the API's initialize(), during which the target hears nothing from the library. */
CUDBGResult connection_initialize(CUDBGAPI api);
