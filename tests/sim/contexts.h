/*
 * What the parts of the simulated driver API share. As in the real driver, contexts, modules and
 * functions form lists that no call gives out, though at other offsets.
 */
#pragma once

#include <cuda.h>

#include "machine.h"

struct captures {
	uint32_t unrelated[3];
	atomic_uint open, ruined;
};

struct CUctx_st {
	uint32_t device;
	unsigned long long id; /* 0 while it does not exist */
	struct captures *captures;
	_Atomic(CUmodule) newest_module;
	_Atomic(CUcontext) older;
};

struct module_image {
	uint64_t size;
	const uint8_t *bytes;
};

struct CUmod_st {
	uint32_t owner, number;
	CUcontext context;
	struct module *loaded; /* NULL in one of the driver's own */
	struct module_image *image;
	CUfunction functions;
	_Atomic(CUmodule) older;
};

struct parameter {
	size_t offset, size;
};

enum handle_kind { NO_HANDLE, FUNCTION_HANDLE = 0x46554e43, KERNEL_HANDLE = 0x4b45524e };

/* A CUkernel is one of these too, with nothing but its kind and its counterpart. */
struct CUfunc_st {
	CUmodule module;
	const char *name;
	_Atomic uint64_t listed_address;
	uint64_t address;
	uint32_t device;
	uint64_t banks[BANK_COUNT];
	uint32_t registers, static_shared;
	bool prints;
	CUfunction next;
	_Atomic enum handle_kind kind;
	CUfunction counterpart;
	atomic_bool is_ready; /* it has been loaded, and what follows has been read */
	struct parameter *parameters;
	size_t parameter_count, parameters_size;
	uint32_t thread_bound, block[3], cluster[3]; /* zeros where any shape will do */
	bool needs_cluster, cluster_is_compiled;
	uint32_t most_dynamic_shared, large_clusters, cluster_policy;
	int carveout;
	struct {
		uint32_t block[3];
		size_t size;
		uint8_t values[256];
	} next_launch; /* by cuLaunchGrid */
};

CUcontext current_context(void);

/* A context starts with modules of the driver's own, and takes all with it. */
void modules_start(CUcontext context);
void modules_end(CUcontext context);

/* Waits for the GPU's queued work, and meanwhile holds up every launch. */
void launches_drain(uint32_t device);

/* Waits for a moment when no thread is copying to the host. That may never come. */
void copies_await_break(void);
