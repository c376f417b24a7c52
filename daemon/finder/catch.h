/*
 * Waiting for a GPU fault, and explaining it. The debugger is held meanwhile: without one, the
 * driver ends the context before anybody can look, and keeps only the address's page.
 */
#pragma once

#include "finder/exits.h"
#include "finder/fault_address.h"
#include "inspector/arguments.h"
#include "inspector/warp_summary.h"

/* Starts with its monitor as that asks, and with the members up to `guards`. */
struct catch
{
	struct monitor monitor;
	double duration_ms;
	void (*when_ready)(struct catch *); /* once a fault would be caught; may be NULL */
	struct exit_guards guards;
	/* What was found. The rest is as far as the driver tells. */
	const char *end; /* "fault", "duration" or "exited" */
	struct gpu_fault fault;
	struct warp_summary place; /* one warp group, or none */
	struct bad_access access;
	struct span allocation; /* empty if none is near */
	struct arguments arguments;
	bool has_arguments;
	struct words warnings;
};

/* Starts with the lock held. It leaves no patch, and lets the program have its error. */
struct error *catch_run(struct catch *catch);

/* Likewise for a process that the caller kills next. It leaves the patches and the hold. */
struct error *catch_run_to_kill(struct catch *catch);
void catch_free(struct catch *catch);
