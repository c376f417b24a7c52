/*
 * Gates are hooks, run on the program's threads, on driver calls that must not overlap some work of
 * the agent. A hook counts its calls, and blocks them while the gate is closed, for a few seconds
 * at most. It allocates nothing, takes no lock, and passes the call on unchanged.
 */
#pragma once

#include "wire/channel.h"

enum gate_name {
	/*
	 * Calls that destroy a module or a context. Unloaded code may be unmapped, so that the
	 * agent's kernel would fault, or stay mapped, so that a write would seem to succeed.
	 */
	GATE_UNLOADS,
	GATE_CAPTURES, /* an event for a whole context would ruin a stream capture */
	GATE_UNMAPS,   /* the agent's copy would fault on unmapped memory */
	GATE_COUNT,
};

/* Returns the error for a hook that cannot be installed. For the agent's thread only. */
struct error *detour_error(const char *name);

/* Installs the gate's hooks, unless they are in place. */
struct error *gate_lay(enum gate_name name);

/*
 * Installs and closes the gate, and waits a limited time for calls in progress to return. Call
 * gate_open() afterwards, even after an error.
 */
struct error *gate_close(enum gate_name name);
void gate_open(enum gate_name name);

/*
 * Until gate_unpin(), an unmap of any part of this range waits, with no time limit. Unlike
 * cuMemFree, cuMemUnmap does not wait for queued copies by itself. Returns false while another
 * range is pinned.
 */
bool gate_pin(uint64_t address, uint64_t size);
void gate_unpin(void);

struct agent_unloads *gate_unloads(void);
