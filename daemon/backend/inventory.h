/* A program's modules and where their functions lie, read from libcuda's lists as it runs on. */
#pragma once

#include "backend/backend.h"
#include "cuda/walk.h"

#define UNKNOWN_DEVICE UINT32_MAX

struct listed_module {
	struct module_info info; /* its device starts as UNKNOWN_DEVICE */
	struct walked_module walked;
	uint64_t *functions; /* their handles */
	bool *is_placed;     /* for each of those */
	size_t function_count;
	struct placement *placements;
	size_t placement_count;
};

/* Starts as { walk, the address of the agent's agent_unloads }. */
struct inventory {
	struct walk walk;
	uint64_t unloads_at;
	struct listed_module *modules; /* in the order of their serials */
	size_t module_count;
	uint64_t last_serial;
	/*
	 * Words of the program's, as they were before the modules were listed: the count of
	 * unloads, and the head of each list. While they are the same, so are the modules.
	 */
	uint64_t *watched, *seen;
	size_t watched_count;
	bool lacks_functions; /* of a module that is new, or was still being loaded */
};

void inventory_free(struct inventory *inventory);

/* How many unloads had ended when the modules were listed. */
uint64_t inventory_unloads(const struct inventory *inventory);

/* Whether the modules are those that were listed. It costs one system call. */
bool inventory_is_current(const struct inventory *inventory);

/* Pointers to modules do not survive these two. The second lists the modules too. */
struct error *inventory_list_modules(struct inventory *inventory);
struct error *inventory_list_functions(struct inventory *inventory);

/* Fails with ERR_MODULE_GONE. */
struct error *inventory_find(const struct inventory *inventory, uint64_t serial,
			     struct listed_module **ret);
