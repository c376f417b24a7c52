/*
 * Waits for a GPU fault, and explains it. The debugger is held meanwhile: without a debugger, the
 * driver destroys the context before it can be inspected, and keeps only the page of the address.
 */
#pragma once

#include "finder/exits.h"
#include "finder/fault_address.h"
#include "inspector/arguments.h"
#include "inspector/warp_summary.h"

/* The caller initialises `monitor` (see monitor.h) and the members up to `guards`. */
struct catch
{
	struct monitor monitor;
	double duration_ms;
	void (*when_ready)(struct catch *); /* called once a fault would be caught; may be NULL */
	struct exit_guards guards;
	/* The results. Those after `end` are set only as far as the driver reports them. */
	const char *end; /* "fault", "duration" or "exited" */
	struct gpu_fault fault;
	struct warp_summary place; /* one warp group, or none */
	struct bad_access access;
	struct span allocation; /* empty if none is near */
	struct arguments arguments;
	bool has_arguments;
	struct words warnings;
};

/*
 * Waits for a fault. Call this with the lock held. It reverts its patches, and lets the program
 * receive the error.
 */
struct error *catch_run(struct catch *catch);

/*
 * Like catch_run(), for a process that the caller kills next. Its patches stay, and the debugger
 * stays held.
 */
struct error *catch_run_to_kill(struct catch *catch);
void catch_free(struct catch *catch);
