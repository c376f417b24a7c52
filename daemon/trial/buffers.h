/*
 * A capture's memory, divided at the places that its launch points to. No pointer tells its
 * buffer's size, so each runs up to the next such place, or to the end of its allocation.
 */
#pragma once

#include "capture/capture.h"

enum buffer_kind {
	BUFFER_ARGUMENT,
	BUFFER_VARIABLE,
	BUFFER_POINTED,	  /* a pointer near the start of another buffer leads here */
	BUFFER_NEIGHBOUR, /* other memory of the same allocations */
	BUFFER_GAP,	  /* memory outside every allocation */
};

extern const char *const buffer_kind_names[BUFFER_GAP + 1];

struct buffer {
	uint64_t address;
	enum buffer_kind kind;
	int argument;	      /* the parameter that leads to the buffer, or -1 */
	int member;	      /* the pointer's offset in a structure parameter; else -1 */
	const char *variable; /* the captured variable that is, or leads to, the buffer */
	uint64_t size, offset;
	/* What the unchanged kernel does, once a sandbox has shown that. */
	struct span written; /* offsets in the buffer; empty if nothing changes */
	bool is_output;	  /* the kernel does not read what it writes, so those bytes are poisoned */
	bool is_unsteady; /* the buffer's content differs from run to run */
};

/* The buffers in order of address. Together they cover the capture's whole memory. */
struct buffers {
	struct buffer *items;
	size_t count;
};

/* Divides a capture, which must have its memory, into buffers. `parameters` are its kernel's. */
struct buffers buffers_of(const struct capture *capture, const struct parameter *parameters,
			  size_t parameter_count);

/*
 * Returns a title such as "argument 2", with the argument's `name` unless that is NULL. The caller
 * frees the title.
 */
char *buffer_title(const struct buffer *buffer, const char *name);
