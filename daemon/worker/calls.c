#include "worker/calls.h"

#include "worker/session.h"

enum { CALL_TIMEOUT_MS = 5000 };

struct error *series_run(struct series *series, struct remote_call call)
{
	pid_t thread;
	call.block = series->block;
	call.block_size = series->block_size;
	call.thread = series->thread;
	TRY(borrow_call(&session.process, &call, CALL_TIMEOUT_MS, NULL, &thread));
	series->thread = thread;
	return NULL;
}

struct error *series_call(struct series *series, const char *name, struct remote_call call)
{
	call.function = process_symbol(&session.process, name);
	return series_run(series, call);
}
