/*
 * The hooks, which run on the program's threads. Each stands before calls that must not overlap
 * some work of the agent's. It counts them, and while the gate is closed holds them up, for a few
 * seconds at most. It allocates nothing, takes no lock, and passes the call on unchanged.
 */
#pragma once

#include "wire/channel.h"

enum gate_name {
	/*
	 * Calls that end a module or a context. Unloaded code may be unmapped, where the agent's
	 * kernel would fault, or lie there unchanged, where a write would seem to succeed.
	 */
	GATE_UNLOADS,
	GATE_CAPTURES, /* an event for a whole context would ruin a stream capture */
	GATE_UNMAPS,   /* a copy would fault */
	GATE_COUNT,
};

/* For the agent's thread, when the hook on the function of that name cannot be laid. */
struct error *detour_error(const char *name);

/* Lays the gate's hooks, unless they are in place. */
struct error *gate_lay(enum gate_name name);

/*
 * Lays and closes it, and waits a while for the calls that have passed to end. gate_open() is owed
 * after an error too.
 */
struct error *gate_close(enum gate_name name);
void gate_open(enum gate_name name);

/*
 * Until gate_unpin(), an unmap of any part of this range waits, for however long. Unlike cuMemFree,
 * that call does not wait for queued copies by itself. False while another range is pinned.
 */
bool gate_pin(uint64_t address, uint64_t size);
void gate_unpin(void);

struct agent_unloads *gate_unloads(void);
