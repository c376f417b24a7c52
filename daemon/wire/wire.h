/*
 * The protocol between the daemon and a worker. Requests and replies are single packets, one reply
 * for each request. Anything larger lies in memory that both have mapped, so the worker never waits
 * for the daemon to read.
 */
#pragma once

#include <stdatomic.h>
#include <stdio.h>

#include "wire/errors.h"
#include "wire/gpu_id.h"
#include "wire/state.h"

enum { WIRE_VERSION = 9 };
enum { WIRE_SOCKET_FD = 3, WIRE_MEMORY_FD = 4 };
enum { WIRE_TEXT_SIZE = 1024, WIRE_MAX_DEVICES = 64 };

/* Pages are only allocated as they are touched. */
#define WIRE_MEMORY_SIZE ((size_t)1 << 30)
#define WIRE_DATA_OFFSET ((size_t)4096)
#define WIRE_DATA_SIZE (WIRE_MEMORY_SIZE - WIRE_DATA_OFFSET)

enum wire_op {
	WIRE_DIAGNOSE, /* -> finding[count] */
	WIRE_OPEN,
	WIRE_BEGIN, /* -> module_info[count] */
	WIRE_END,   /* the one request without a reply */
	WIRE_RELEASE,
	WIRE_IMAGE, /* -> count bytes */
	WIRE_READ,  /* -> the unit's bytes */
	/*
	 * The data is gate[gate_count], wire_write[count], span[span_count],
	 * arena_write[arena_count], and then the bytes of the writes.
	 */
	WIRE_COMMIT,
	WIRE_FLUSH,
	WIRE_FIND_FAULT,
	WIRE_SURVEY,   /* -> running_grid[count] */
	WIRE_ALLOCATE, /* -> arena, whose token is yet to be stored unless it is a host arena */
	WIRE_OWNS,     /* -> a count of 0 or 1 */
	/*
	 * Takes an image of `count` bytes and its kernel's name, or neither. Returns the stack
	 * limit.
	 */
	WIRE_VISIT,
	WIRE_WARPS,	 /* -> warp_state[count] */
	WIRE_LAUNCH,	 /* -> launch_info, and its parameters */
	WIRE_ACCESS,	 /* the bytes of a write -> the bytes that were there */
	WIRE_EXCHANGE,	 /* the bytes of a write -> those of a read; needs no debugger */
	WIRE_INJECT,	 /* the agent's path -> the target's descriptor of its channel */
	WIRE_ARCH,	 /* -> the architecture of the program's first GPU, such as 90 */
	WIRE_SUBSCRIBER, /* -> where the target's libcuda keeps its callback for tools, or 0 */
	/*
	 * A count of 1 keeps the debugger held, and a faulted GPU halted, until a request with a
	 * count of 0.
	 */
	WIRE_CATCH,
};

struct wire_request {
	uint32_t version;
	enum wire_op op;
	int32_t pid;		 /* DIAGNOSE, OPEN */
	uint64_t start_time;	 /* OPEN */
	int32_t linger_ms;	 /* END; negative to keep the debugger held */
	struct code_unit unit;	 /* IMAGE, READ */
	bool relocated;		 /* IMAGE */
	enum code_source source; /* READ */
	struct arena arena;	 /* ALLOCATE, OWNS */
	uint32_t device;	 /* VISIT */
	uint32_t count, span_count, arena_count, gate_count, timeout_ms; /* COMMIT */
	bool unsuspended, drain;					 /* COMMIT */
	struct launch_query launch;					 /* LAUNCH */
	struct access access; /* ACCESS; EXCHANGE, with the arena */
};

struct wire_reply {
	int32_t code; /* 0 or an error_code */
	uint64_t count;
	struct commit_result commit;
	struct arena arena;
	double elapsed_ms; /* FLUSH */
	char message[WIRE_TEXT_SIZE];
};

struct wire_write {
	struct code_unit unit;
	uint64_t offset, size;
};

/* The routes to a process, as a mask. */
enum route { ROUTE_AGENT = 1, ROUTE_DEBUGGER = 2, ROUTE_ANY = ROUTE_AGENT | ROUTE_DEBUGGER };

struct finding {
	char check[24];
	enum route routes; /* the routes that need the check to pass */
	int32_t code;	   /* 0 when the check passed */
	char text[WIRE_TEXT_SIZE];
};

static inline void finding_set(struct finding *finding, const char *check, enum route routes,
			       const struct error *err, const char *note)
{
	finding->routes = routes;
	finding->code = err ? err->code : 0;
	snprintf(finding->check, sizeof finding->check, "%s", check);
	snprintf(finding->text, sizeof finding->text, "%s", err ? err->message : note);
}

struct running_grid {
	uint64_t id, pc;
	uint32_t device;
};

enum fault_kind {
	FAULT_OTHER,
	FAULT_TRAP,
	FAULT_ASSERTION,
	FAULT_INSTRUCTION,
	FAULT_PC,
	/* From here on, an instruction had a bad address. */
	FAULT_MISALIGNED,
	FAULT_OUT_OF_RANGE, /* of shared or local memory */
	FAULT_UNMAPPED,
};

#define NO_PAGE UINT64_MAX

struct gpu_fault {
	uint32_t device;
	uint64_t pc; /* 0 when the driver does not tell */
	char cause[64];
	enum fault_kind kind;
	uint64_t page;		/* the page of the unmapped address, or NO_PAGE */
	struct warp_state warp; /* the warp at `pc`; has lanes only if the fault halted it */
};

static inline bool fault_is_of_address(const struct gpu_fault *fault)
{
	return fault->kind >= FAULT_MISALIGNED;
}

/*
 * The worker's status, at the start of the shared memory. The daemon may read it at any time, even
 * after the worker has exited.
 */
struct wire_status {
	/*
	 * True from the first change to the target's debugger state until the worker has left the
	 * debugger API.
	 */
	atomic_bool held;
	atomic_bool faulted;
	atomic_bool target_gone;
	atomic_bool unsuspendable; /* the driver has given up on a suspension: no more holds */
	atomic_bool owes_flush;	   /* code was restored without a flush; the daemon clears this */
	atomic_bool cancelled;	   /* set by the daemon: the current request must stop waiting */
	atomic_uint holds;
	struct gpu_fault fault; /* complete before faulted is set */
	uint64_t libcuda;	/* libcuda's base address in the target */
	/*
	 * The GPUs that the program sees, indexed by the program's ordinals, which the daemon uses
	 * too.
	 */
	atomic_uint gpu_count;
	struct gpu_id gpus[WIRE_MAX_DEVICES];
	atomic_uint_fast64_t devices; /* a mask of the GPUs on which the program has a context */
	uint8_t ordinals[WIRE_MAX_DEVICES]; /* the ordinal of each of the debugger's devices */
};

/*
 * True for a GPU on which the program has a context. Until its contexts are known, true for every
 * GPU.
 */
static inline bool wire_may_use_gpu(const struct wire_status *status, uint32_t ordinal)
{
	uint64_t devices = status->devices;
	return !devices || devices >> ordinal & 1;
}

/* The first GPU that has the program's code, or the only one that it sees; else NULL. */
static inline const struct gpu_id *wire_first_gpu(const struct wire_status *status)
{
	uint64_t devices = status->devices;
	if (devices)
		return &status->gpus[__builtin_ctzll(devices)];
	return status->gpu_count == 1 ? status->gpus : NULL;
}

_Static_assert(sizeof(struct wire_status) <= WIRE_DATA_OFFSET, "the status overlaps the data");
