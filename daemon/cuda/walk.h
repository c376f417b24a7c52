/*
 * Walks libcuda's private lists in a running process. Every read is a system call, so a wrong
 * offset, or an object that has just been freed, causes an error and no crash.
 */
#pragma once

#include <sys/types.h>

#include "base/error.h"
#include "wire/layout.h"

struct walk {
	pid_t pid;
	uint64_t libcuda; /* the library's load address */
	struct layout layout;
};

struct walked_module {
	uint64_t handle, context;
	uint64_t image, image_size; /* 0 while the module is being loaded */
	uint32_t number;
};

bool walk_read(const struct walk *walk, uint64_t address, void *bytes, size_t size);

/* Reads 64 bits. Returns 0 if the address cannot be read. */
uint64_t walk_word(const struct walk *walk, uint64_t address);

/* Reads the 64 bits at each of the addresses. */
bool walk_gather(const struct walk *walk, const uint64_t *addresses, size_t count, uint64_t *ret);

/* Reads a string, which the caller frees. Returns NULL if it cannot be read. */
char *walk_text(const struct walk *walk, uint64_t address);

/*
 * Each of these two appends to an array, newest first, and fails with ERR_BUSY on an inconsistent
 * list. The driver's own modules are left out.
 */
struct error *walk_contexts(const struct walk *walk, uint64_t **ret, size_t *count);
struct error *walk_modules(const struct walk *walk, uint64_t context, struct walked_module **ret,
			   size_t *count);

/* Appends the handles of the module's kernels and device functions. */
struct error *walk_functions(const struct walk *walk, uint64_t module, uint64_t **ret,
			     size_t *count);

/* The address of the context's number of open stream captures. */
uint64_t walk_capture_count(const struct walk *walk, uint64_t context);
