/* What the patch engine needs from the place where code lives. */
#pragma once

#include "wire/code.h"

struct backend;

struct backend_ops {
	/* Starts a command. The list is valid until the next call. */
	struct error *(*begin)(struct backend *, const struct module_info **modules, size_t *count);
	/* Ends a command. Harmless when begin failed. */
	void (*end)(struct backend *);
	/* The module's ELF image. It stays the backend's, and is valid until the next call. */
	struct error *(*image)(struct backend *, uint64_t module, bool relocated,
			       struct bytes *ret);
	/* Reads the whole unit. */
	struct error *(*read)(struct backend *, const struct code_unit *, enum code_source,
			      uint8_t *ret);
	/*
	 * Makes all of the writes or none, and only where the code equals `before`. After an error
	 * nothing has changed, unless its exit status is EXIT_STATE_UNKNOWN.
	 */
	struct error *(*commit)(struct backend *, const struct commit *, struct commit_result *ret);
	/*
	 * Outside a command. The arena comes with its device, its kind and its least size, and
	 * lasts as long as the program.
	 */
	struct error *(*allocate)(struct backend *, struct arena *);
	/* Whether the arena is still there. An exec or a reset of the device ends it. */
	struct error *(*owns)(struct backend *, const struct arena *, bool *ret);
	void (*destroy)(struct backend *);
	/* These two are NULL where nothing runs. Each ends the command that it is called in. */
	/* The bytes of stack that any launch on the device provides; 0 when that cannot be told. */
	struct error *(*stack)(struct backend *, uint32_t device, uint64_t *ret);
	/* Has the program load a module of cudalive's own, and launch that kernel of it. */
	struct error *(*load)(struct backend *, uint32_t device, const struct bytes *image,
			      const char *kernel);
};

struct backend {
	const struct backend_ops *ops;
	uint64_t reserved_tail; /* bytes at each function's end that cannot be patched */
	bool blind; /* it lists no modules, and so works with the catalog of another backend */
};
