/*
 * The simulated driver, a test double for libcuda.so.1. It runs real sm_90 cubins, one thread a
 * block, and has the real driver's bad habits; docs/building.md lists them. It proves nothing about
 * hardware.
 *
 * This is the state that its two halves share: one in the program, one in the debugger's client.
 */
#pragma once

#include <cudadebugger.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stddef.h>

#include "wire/gpu_id.h"

enum { SM_COUNT = 4, MOST_DEVICES = 2, MOST_MODULES = 256, MOST_REGIONS = 1024 };
enum { MOST_GRIDS = 8, MOST_WARPS = 32, EVENT_RING = 1024, KEPT_ENDS = 1 << 16 };
enum { WORD = 16, CACHE_LINE = 128, PARAMETER_BASE = 0x210, BANK_SIZE = 0x1220 };
enum { MEMORY_SIZE = 32 << 20 };
enum { STACK_TOP = 0xfffdc0, STACK_SIZE = 1024, SERVICE_STACK = 528, BANK_COUNT = 5 };
enum { RESERVED_SHARED = 0x400, MOST_SHARED = 0x1000, MOST_HOST_RANGES = 16 };
enum { CONSTANTS, ADDRESSES, DATA_SECTIONS = 4 };
#define MEMORY_BASE UINT64_C(0x300000000000)
#define LOCAL_BASE UINT64_C(0x200000000000)
#define PRINT_SERVICE UINT64_C(0x100000000000)
#define OTHER_SERVICE (PRINT_SERVICE + WORD) /* a call to which faults */

enum region_kind { REGION_FREE, REGION_DATA, REGION_CODE, REGION_IMAGE };

struct region {
	enum region_kind kind;
	uint64_t address, size;
	uint64_t loaded; /* of code: where its bytes lie in the module's image */
	uint32_t barred; /* a mask of the GPUs that have no mapping of it */
};

struct module {
	bool live;
	uint32_t device;
	uint64_t id, size;
	uint64_t plain, relocated; /* the two images */
	uint64_t only_shown;	   /* unless 0, the debugger sees no other function's address */
	uint64_t data[DATA_SECTIONS];
};

struct warp {
	bool live;
	uint32_t block;
	uint64_t pc;
	uint32_t r[260], ur[64];
	_Alignas(16) uint8_t stack[STACK_SIZE + SERVICE_STACK];
	_Alignas(16) uint8_t shared[MOST_SHARED];
	bool p[8], up[8];
	CUDBGException_t exception;
	uint64_t error_pc, bad_address;
	bool is_broken;	   /* it has run a trap, after which a debugger's resume lets it go on */
	unsigned lateness; /* instructions until its illegal address is noticed */
};

struct grid {
	uint64_t id; /* 0 for a free slot */
	uint32_t device;
	const void *stream;
	bool predates_attach;
	size_t record; /* CUPTI's, from 1; else 0 */
	bool urgent;   /* its blocks go first, as others make room for them */
	uint64_t entry, banks[BANK_COUNT];
	uint32_t registers, shared_size;
	uint32_t size[3];
	uint32_t blocks, started; /* they start in order, as others end */
	uint32_t turns;
	uint8_t bank[BANK_SIZE];
	struct warp warps[MOST_WARPS];
};

static inline uint32_t block_index(const struct grid *grid, const struct warp *warp, size_t axis)
{
	uint32_t rest = warp->block;
	for (size_t i = 0; i < axis; i++)
		rest /= grid->size[i];
	return rest % grid->size[axis];
}

enum phase { DETACHED, ATTACH_CALLED, REPLAY_DUE, ATTACHED, CLEANUP_DUE };
enum service_request { START_ATTACH, SEND_DESCRIPTOR };

struct machine {
	pthread_mutex_t lock;
	_Atomic enum phase phase;
	atomic_bool detach_called;
	char service_pipe[64]; /* a path to the pipe that the program's service thread reads */
	atomic_uint descriptors_sent;
	uint32_t device_count, session;
	atomic_bool suspended[MOST_DEVICES];
	_Atomic uint64_t stalled_ns; /* since when no event is reached; else 0 */
	atomic_bool wedged; /* by a suspension that failed, until the kernel driver resumes it */
	atomic_bool described[MOST_DEVICES]; /* in this suspension */
	atomic_uint flushes;
	bool has_services; /* a module that calls vprintf is loaded: later launches leave it its
			      stack */
	bool can_print;	   /* a kernel of a module that calls vprintf has been launched */
	atomic_uint launches_announced, launches_seen;
	atomic_uint posted, read, acknowledged;
	CUDBGEvent events[EVENT_RING];
	struct {
		CUDBGException_t exception;
		uint32_t device;
		uint64_t pc; /* 0 unless a debugger was there to see it */
		uint64_t address;
		struct warp *warp; /* as the program has it */
		bool delivered, survived;
		uint32_t shown_to; /* the one session that can see it */
	} fault;
	struct {
		uint8_t *start; /* in the program */
		size_t size;
	} host_ranges[MOST_HOST_RANGES];
	size_t host_range_count;
	struct module modules[MOST_MODULES];
	struct region regions[MOST_REGIONS];
	struct grid grids[MOST_GRIDS];
	uint64_t ends[KEPT_ENDS]; /* of the latest grids, by id */
	_Alignas(64) uint8_t memory[MEMORY_SIZE];
};

extern struct machine *machine;

void machine_lock(void);
void machine_unlock(void);
void machine_pause(void);
uint64_t machine_ns(void);

/* The region that holds the whole range, or NULL. */
struct region *machine_region(uint64_t address, uint64_t size);
uint8_t *machine_bytes(uint64_t address);

/* Whether the program has let the GPU reach that range of its own memory. */
bool machine_reaches_host(uint64_t address, uint64_t size);

/* The lowest free address, so that a freed one is soon used again. 0 when memory is full. */
uint64_t machine_allocate(enum region_kind kind, uint64_t size);

/* A file in $TMPDIR, which both halves must therefore share. */
void machine_path(char path[static 256], const char *kind, int number);

uint32_t machine_gpu_count(void);

/* With `parent`, of the GPU that a MIG instance is part of. */
struct gpu_id machine_gpu_id(uint32_t device, bool parent);
void machine_gpu_name(uint32_t device, bool parent, char name[static GPU_NAME_SIZE]);

/* Counts memory that only NVML and cuMemGetInfo tell of, and gives the sum. */
enum { TOTAL_MIB = 81920 };
int machine_use_mib(int more);

/* Logs a step and obeys the test's fault for it. True when the step is to fail. */
bool step_fails(const char *name);

/* The program's half. */
void events_post(CUDBGEvent event);
void events_post_and_wait(CUDBGEvent event);
void events_announce_module(const struct module *module);
void attach_start_threads(int machine_fd);
void attach_serve(void);

/* Never returns while libcuda takes its older, built-in debugger for the one that is attached. */
void attach_notify_builtin_debugger(void);

/* False if a profiler has the callback that the debugger needs. */
bool tools_admit_debugger(void);

/* False if another tool has the callback. */
bool tools_take(void *callback);
bool tools_belong_to(void *callback);

/* The machine must be locked. */
void cupti_note_end(const struct grid *grid);

/* Posts an event for each. The machine must be locked. */
void contexts_replay(void);
extern pthread_mutex_t driver_lock;
extern uint32_t cudbgAttachHandlerAvailable, cudbgDebuggerCapabilities;

void gpu_start(void);
void gpu_invalidate(void);

/* At a detach, the warp of a fault that the debugger has seen runs on. */
void gpu_forget_fault(void);
void gpu_share_host_memory(void *start, size_t size);

/* NULL for an address that a kernel may not touch. */
void *gpu_resolve(uint64_t address, size_t size);

/* Runs one instruction. */
CUDBGException_t execute(const uint8_t word[WORD], const struct grid *grid, struct warp *warp);
