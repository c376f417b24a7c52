/* What the patch engine needs from the place where code lives. */
#pragma once

#include "wire/code.h"
#include "wire/rules.h"

/* In a relocated image, the value of a variable whose address could not be found. */
#define UNKNOWN_ADDRESS UINT64_MAX

/* A function that is on a GPU. */
struct placement {
	char *name;
	uint64_t address, handle;
};

struct module_list {
	const struct module_info *items; /* sorted by serial; valid until the next call */
	size_t count;
	bool lags; /* lazy loading may have loaded functions that no revision shows yet */
};

struct backend;

/* A new kernel for the launches of a resident one. */
struct rule_request {
	struct code_unit kernel;
	struct bytes cubin; /* with its addresses fixed up */
	const char *name;
	const struct shape *shape;
	/* As in struct rule_order. */
	uint32_t block[3];
	bool needs_shared, keeps_cluster;
};

struct listed_rule {
	struct rule_report report;
	/*
	 * The addresses of the program's kernel and of the new kernel, and the new kernel's module.
	 * All are 0 while either kernel is not loaded.
	 */
	uint64_t address, new_address, new_module;
};

struct launch_tally {
	uint64_t address, launches;
};

/* Call these within a command. ERR_NO_FAST_ROUTE means that no rule can serve, and says why. */
struct rule_ops {
	/*
	 * Loads the new kernel, for a rule that is not in force. Fails with ERR_INCOMPATIBLE if a
	 * known launch could not follow the rule. Call collect() even after an error.
	 */
	struct error *(*stage)(struct backend *, const struct rule_request *,
			       struct listed_rule *ret);
	/* Applies the switches. Every launch that the program makes afterwards follows them. */
	struct error *(*switch_rules)(struct backend *, const struct rule_switch *, size_t count);
	/* Appends the rules to an array. */
	struct error *(*list)(struct backend *, struct listed_rule **ret, size_t *count);
	/*
	 * Drops the rules that are not in force, and waits up to `timeout_ms` for the queued work
	 * to end.
	 */
	void (*collect)(struct backend *, uint32_t timeout_ms, struct commit_result *ret);
	/* Appends each kernel's number of launches since the attach to an array. */
	struct error *(*count_launches)(struct backend *, struct launch_tally **ret, size_t *count);
};

struct backend_ops {
	/*
	 * Starts a command, or lists the modules again within one. The list may lag (see
	 * module_list.lags) only if `may_lag` is set.
	 */
	struct error *(*begin)(struct backend *, bool may_lag, struct module_list *ret);
	/* Ends a command. Harmless when begin failed. */
	void (*end)(struct backend *);
	/*
	 * The module's ELF image, as compiled or with the addresses of its variables. The backend
	 * owns the image, which is valid until the next call.
	 */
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
	 * Allocates an arena, outside a command. The caller sets the arena's device, its kind and
	 * its least size. The arena lasts as long as the program.
	 */
	struct error *(*allocate)(struct backend *, struct arena *);
	/* Whether the arena is still there. An exec or a reset of the device ends it. */
	struct error *(*owns)(struct backend *, const struct arena *, bool *ret);
	void (*destroy)(struct backend *);
	/*
	 * `stack` and `load` are NULL in a backend that runs no code. Each may end the command that
	 * it is called in.
	 */
	/* The bytes of stack that any launch on the device provides; 0 when that cannot be told. */
	struct error *(*stack)(struct backend *, uint32_t device, uint64_t *ret);
	/* Has the program load a module of cudalive's own, and launch its `kernel`. */
	struct error *(*load)(struct backend *, uint32_t device, const struct bytes *image,
			      const char *kernel);
	/*
	 * Returns the module's placements, if lists_placements is set. They last until the next
	 * begin.
	 */
	size_t (*placements)(struct backend *, uint64_t module, const struct placement **ret);
	const struct rule_ops *rules; /* NULL in a backend that runs no code */
};

/* The flags are set by begin, for that command. */
struct backend {
	const struct backend_ops *ops;
	uint64_t reserved_tail; /* bytes at each function's end that cannot be patched */
	/*
	 * Whether placements() gives the functions' addresses. If not, the relocated images have
	 * those addresses, and code can be read as it was loaded.
	 */
	bool lists_placements;
	bool redirects; /* a rule is worth trying */
	/* Comparing a whole function in a commit costs less than reading it. */
	bool compares_wholes;
};
