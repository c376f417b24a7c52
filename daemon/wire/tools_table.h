/*
 * The table through which a profiler or a debugger subscribes to libcuda's callbacks. NVIDIA does
 * not document it. The id and the place of subscribe are those that libsmctrl uses. The
 * worker proves both calls in a process of its own.
 */
#pragma once

#include <stddef.h>
#include <stdint.h>

#define TOOLS_TABLE_ID "\x2c\x8e\x0a\xd8\x07\x10\xab\x4e\x90\xdd\x54\x71\x9f\xe5\xf7\x4b"

struct tools_table {
	size_t size;
	void *other[2];
	/* Returns a CUresult. A process can have only one subscriber. */
	int (*subscribe)(uint32_t *ret, void *callback, void *context);
	int (*unsubscribe)(uint32_t subscription);
};
