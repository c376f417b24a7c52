/*
 * The table through which libcuda calls a profiler. NVIDIA does not document it. The id and the
 * places of subscribe and enable are those that libsmctrl uses; the rest was measured on driver
 * 580.
 */
#pragma once

#include <stdatomic.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define TOOLS_TABLE_ID "\x2c\x8e\x0a\xd8\x07\x10\xab\x4e\x90\xdd\x54\x71\x9f\xe5\xf7\x4b"

/* The two events come for modules and libraries, and for each module at a reset. */
enum { TOOLS_RESOURCES = 2, TOOLS_UNLOADING = 18, TOOLS_UNLOADED = 19, TOOLS_EVENT_COUNT = 2 };

typedef void tools_callback(void *context, int domain, int event, const void *details);

/* Each gives a CUresult. There can be one subscription. */
struct tools_table {
	size_t size;
	void *other[2];
	int (*subscribe)(uint32_t *ret, tools_callback *callback, void *context);
	int (*unsubscribe)(uint32_t subscription);
	void *another;
	int (*enable)(uint32_t on, uint32_t subscription, int domain, int event);
};

/* Variables of libcuda: the subscriber's callback, and whether it gets each of the two events. */
struct tools_seat {
	tools_callback *_Atomic *callback;
	atomic_uint *enabled[TOOLS_EVENT_COUNT];
};
