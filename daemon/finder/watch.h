/* The NaN probes of the watch for NaNs, in the kernels of one GPU. */
#pragma once

#include "finder/cause.h"
#include "finder/monitor.h"

struct watched {
	struct stage stage;
	struct dataflow flow;
	uint32_t entry;	     /* the site number of its entry; 0 unless the kernel is watched */
	uint64_t serial;     /* of its module, when it was last seen */
	bool is_gone;	     /* the kernel has been unloaded */
	bool is_separate;    /* a copy of its module's `separate` */
	struct lines stores; /* that have NaN probes */
	bool is_close;	     /* its arithmetic has NaN probes too */
	char *gap;	     /* why it is not watched, or not wholly; else NULL */
};

/* The caller sets `monitor`, `with_inf` and `dry_run`. */
struct watch {
	struct monitor monitor;
	bool with_inf, dry_run;
	bool has_device;
	uint32_t device;
	uint64_t named; /* a kernel to watch even if it is not launched; or 0 */
	struct event_log_reader event_log;
	struct watched **kernels;
	struct site_of_watch {
		struct nan_probe nan_probe;
		struct watched *kernel; /* NULL for a number that stands for a cell alone */
	} * sites;			/* by number */
	size_t kernel_count, site_count, gone_count;
};

/* Takes the lock. Watches the entries and stores of the kernels that are new since the last call.
 */
struct error *watch_extend(struct watch *watch);

/* Takes the lock. Adds the arithmetic that can lead to the kernel's stores. */
struct error *watch_closely(struct watch *watch, struct watched *kernel);

/* Returns the function's record, or NULL if the watch has not seen it. */
struct watched *watch_find(const struct watch *watch, struct function *function);
void watch_free(struct watch *watch);
