/*
 * An attach loads libcudadebugger into the target permanently, and the library registers exit
 * handlers. Both registering and running a handler can harm a forked child. A child that is forked
 * during a registration inherits glibc's lock on the handler list, and hangs at its own first
 * atexit(). A child that calls exit() hangs in a handler, which waits for a thread that only the
 * parent has. The library needs none of the handlers, since the process's exit frees its resources.
 */
#pragma once

#include "worker/process.h"

/*
 * Loads the library ahead of the driver, such that its registrations do nothing. Does nothing if
 * the target has it already, or if it does not lie beside the target's libcuda.
 */
struct error *exit_handlers_prevent(const struct process *process);

/* Cancels the handlers that the library has registered so far, if they could not be prevented. */
void exit_handlers_cancel(const struct process *process);
