/* A program's modules and where their functions lie, read from libcuda's lists while it runs. */
#pragma once

#include "backend/backend.h"
#include "cuda/walk.h"

#define UNKNOWN_DEVICE UINT32_MAX

struct listed_module {
	struct module_info info; /* its device starts as UNKNOWN_DEVICE */
	struct walked_module walked;
	uint64_t *functions; /* the functions' handles */
	bool *is_placed;     /* for each function, whether it is in `placements` */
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
	 * The addresses of words in the program, and their values from before the modules were
	 * listed: the count of unloads, and the head of each list. While these words are unchanged,
	 * so are the modules.
	 */
	uint64_t *watched, *seen;
	size_t watched_count;
	bool lacks_functions; /* some module is new, or was still being loaded */
};

void inventory_free(struct inventory *inventory);

/* How many unloads had ended when the modules were listed. */
uint64_t inventory_unloads(const struct inventory *inventory);

/* Whether the modules are those that were listed. It costs one system call. */
bool inventory_is_current(const struct inventory *inventory);

/* Both calls invalidate pointers to modules. inventory_list_functions() lists the modules too. */
struct error *inventory_list_modules(struct inventory *inventory);
struct error *inventory_list_functions(struct inventory *inventory);

/* Finds a module by its serial, or fails with ERR_MODULE_GONE. */
struct error *inventory_find(const struct inventory *inventory, uint64_t serial,
			     struct listed_module **ret);
