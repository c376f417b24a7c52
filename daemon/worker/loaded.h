/* The target's libraries as they lie in its memory. Each is named by the start of its file name. */
#pragma once

#include "worker/process.h"

struct data_segment {
	uint64_t start, initialised_end, end;
};

/* Finds a library's base and path. Every function here needs a library that is never unloaded. */
bool loaded_find(const struct process *process, const char *library, uint64_t *base, char **path);

/* Returns the library's writable data, or all 0 if the process has no such library. */
struct data_segment loaded_data(const struct process *process, const char *library);

/* The address of the pointer through which the library calls an imported function, or 0. */
uint64_t loaded_import_slot(const struct process *process, const char *library,
			    const char *function);

/* The address of a function that the library defines, or 0. */
uint64_t loaded_export(const struct process *process, const char *library, const char *function);

/* The address of these instructions in libc, or 0. */
uint64_t loaded_libc_code(const struct process *process, const uint8_t *code, size_t size);
