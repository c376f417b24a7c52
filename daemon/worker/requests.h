/* Carrying out the daemon's requests. */
#pragma once

#include "wire/wire.h"

enum { FAULT_WATCH_MS = 1000 };

/* When the worker acts by itself, on the monotonic clock. */
struct deadlines {
	double resume_at, release_at;
	double look_at; /* when to check for a fault */
	bool in_command;
	bool looked; /* this command has kept the GPU suspended, to look into it */
};

struct job {
	const struct wire_request *request;
	struct wire_reply *reply;
	uint8_t *data; /* WIRE_DATA_SIZE bytes shared with the daemon */
	struct deadlines *deadlines;
	bool (*wanted)(void);
};

struct error *request_serve(const struct job *job);
