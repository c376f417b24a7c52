/*
 * A capture's memory, divided at the places that its launch points to. No pointer tells its
 * buffer's size, so each runs up to the next such place, or to the end of its allocation.
 */
#pragma once

#include "capture/capture.h"

enum buffer_kind {
	BUFFER_ARGUMENT,
	BUFFER_VARIABLE,
	BUFFER_POINTED,	  /* a pointer near the start of one of those leads there */
	BUFFER_NEIGHBOUR, /* other memory of the same allocations */
	BUFFER_GAP,	  /* no allocation's */
};

extern const char *const buffer_kind_names[BUFFER_GAP + 1];

struct buffer {
	uint64_t address;
	enum buffer_kind kind;
	int argument;	      /* the parameter that leads to it, or -1 */
	int member;	      /* the pointer's offset in that, if it is a structure; else -1 */
	const char *variable; /* the capture's name of the one that it is, or that leads to it */
	uint64_t size, offset;
	/* What the unchanged kernel does, once a sandbox has shown that. */
	struct span written; /* offsets in the buffer; empty if it changes nothing there */
	bool is_output;	     /* it reads nothing of that, which is poisoned */
	bool is_unsteady;    /* its runs differ from each other */
};

/* In order. Together they are the whole memory. */
struct buffers {
	struct buffer *items;
	size_t count;
};

/* For a capture with its memory, whose kernel has those parameters. */
struct buffers buffers_of(const struct capture *capture, const struct parameter *parameters,
			  size_t parameter_count);

/* "argument 2" and so on, with the argument's name unless that is NULL. The caller frees it. */
char *buffer_title(const struct buffer *buffer, const char *name);
