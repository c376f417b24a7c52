/* What the worker knows of its one target, and of the debugger's hold on it. */
#pragma once

#include <cudadebugger.h>

#include "wire/wire.h"
#include "worker/process.h"

struct module {
	struct module_info info;
	uint64_t handle, size;
};

struct context {
	uint32_t device;
	uint64_t handle;
};

struct session {
	struct process process;
	struct wire_status *status;
	CUDBGAPI api;
	int wakeup;	  /* readable when the driver has queued an event */
	bool attached;	  /* the attach is complete, so the calls below may be used */
	bool trapped;	  /* the GPU stopped by itself, and waits for the debugger's release */
	bool dead;	  /* a fault has ended a context, or may have */
	bool stale;	  /* code was written with no flush, on purpose */
	bool is_catching; /* as WIRE_CATCH has set it */
	double faulted_at;
	atomic_bool is_abandoned;    /* the daemon has closed its connection */
	uint64_t devices, suspended; /* masks */
	double suspended_at;
	struct module *modules; /* the program's modules, without the driver's own */
	size_t module_count;
	struct context *contexts;
	size_t context_count;
	uint32_t resumptions; /* while it stays the same, no warp has moved */
};

extern struct session session;

/* The program's number for one of the debugger's devices. */
uint32_t session_ordinal(uint32_t device);

size_t session_count_contexts(uint32_t ordinal);

struct error *session_check_healthy(void);

/*
 * Once a module has lazily loaded a function, the driver's image of the module has the address of
 * that function alone. Only a new hold gives all the addresses.
 */
bool module_is_outdated(const struct module *module);

struct error *session_find_module(uint64_t serial, const struct module **ret);
