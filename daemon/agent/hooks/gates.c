#include "agent/hooks/gates.h"

#include "agent/hooks/detour.h"
#include "agent/hooks/frees.h"
#include "agent/hooks/recording.h"

/* clang-format off */
#define HOOKS(X) \
	X(cuModuleUnload, GATE_UNLOADS) X(cuLibraryUnload, GATE_UNLOADS) X(cuCtxDetach, GATE_UNLOADS) \
	X(cuCtxDestroy, GATE_UNLOADS) X(cuCtxDestroy_v2, GATE_UNLOADS) X(cuGreenCtxDestroy, GATE_UNLOADS) \
	X(cuDevicePrimaryCtxReset, GATE_UNLOADS) X(cuDevicePrimaryCtxReset_v2, GATE_UNLOADS) \
	X(cuDevicePrimaryCtxRelease, GATE_UNLOADS) X(cuDevicePrimaryCtxRelease_v2, GATE_UNLOADS) \
	X(cuStreamBeginCapture, GATE_CAPTURES) X(cuStreamBeginCapture_ptsz, GATE_CAPTURES) \
	X(cuStreamBeginCapture_v2, GATE_CAPTURES) X(cuStreamBeginCapture_v2_ptsz, GATE_CAPTURES) \
	X(cuStreamBeginCaptureToGraph, GATE_CAPTURES) X(cuStreamBeginCaptureToGraph_ptsz, GATE_CAPTURES) \
	X(cuMemUnmap, GATE_UNMAPS)
/* clang-format on */

/*
 * An unload waits for queued work, and the agent waits CLOSING_MS for the unload. A hook blocks for
 * longer than that wait plus the agent's wait for the GPU.
 */
enum { CLOSING_MS = 2000, LONGEST_HOLD_MS = 4000 };
#define POLL_MS 0.05

enum hook {
#define X(name, gate) HOOK_##name,
	HOOKS(X)
#undef X
		HOOK_COUNT
};

static int pass_gate(size_t index, const struct arguments *arguments);

#define X(name, gate) DETOUR_HOOK(hook_##name, pass_gate, HOOK_##name)
HOOKS(X)
#undef X

static struct {
	struct detour detour;
	enum gate_name gate;
} hooks[] = {
#define X(name, gate) { { #name, hook_##name }, gate },
	HOOKS(X)
#undef X
};

static struct {
	struct agent_unloads calls;
	atomic_bool closed;
} gates[GATE_COUNT];

static _Atomic pid_t home; /* a forked child has the hooks, and no agent to open a gate */

static _Atomic uint64_t pinned_start, pinned_end; /* the end is 0 while nothing is pinned */

static bool is_pinned(size_t index, const struct arguments *arguments)
{
	uint64_t address = arguments->values[0], size = arguments->values[1];
	return index == HOOK_cuMemUnmap && address < pinned_end && pinned_start < address + size;
}

static int wait_and_pass(size_t index, const struct arguments *arguments)
{
	__typeof__(*gates) *gate = &gates[hooks[index].gate];
	/*
	 * A call increments under_way before it reads `closed`. gate_close() uses the opposite
	 * order.
	 */
	gate->calls.under_way++;
	double until = now_ms() + LONGEST_HOLD_MS;
	while ((gate->closed || is_pinned(index, arguments)) && getpid() == home) {
		if (now_ms() > until && !is_pinned(index, arguments)) {
			gate->calls.ended++;
			break;
		}
		gate->calls.under_way--;
		sleep_ms(POLL_MS);
		gate->calls.under_way++;
	}
	int result = detour_pass_on(&hooks[index].detour, arguments);
	gate->calls.ended++;
	gate->calls.under_way--;
	return result;
}

static int pass_gate(size_t index, const struct arguments *arguments)
{
	if (hooks[index].gate == GATE_UNLOADS)
		return wait_and_pass(index, arguments);
	if (hooks[index].gate == GATE_UNMAPS) {
		frees_enter_unmap(arguments->values[0], arguments->values[1]);
		int result = wait_and_pass(index, arguments);
		frees_leave();
		return result;
	}
	recording_enter_without_cupti("the program has captured a graph");
	int result = wait_and_pass(index, arguments);
	recording_leave();
	return result;
}

struct error *detour_error(const char *name)
{
	return error_new(ERR_NO_FAST_ROUTE,
			 "the agent has no known way to see calls of %s, in this driver or beside "
			 "another tool",
			 name);
}

struct error *gate_lay(enum gate_name name)
{
	if (!home)
		home = getpid();
	/* The agent unloads its own modules behind the closed gate. */
	hooks[HOOK_cuModuleUnload].detour.bypass = &cuda.cuModuleUnload;
	hooks[HOOK_cuMemUnmap].detour.bypass = &cuda.cuMemUnmap;
	for (size_t i = 0; i < HOOK_COUNT; i++)
		if (hooks[i].gate == name && !detour_lay(&hooks[i].detour))
			return detour_error(hooks[i].detour.name);
	return NULL;
}

struct error *gate_close(enum gate_name name)
{
	static const char *const reasons[GATE_COUNT] = {
		[GATE_UNLOADS] = "the program is unloading a module, or is stuck in the driver",
		[GATE_CAPTURES] =
			"the program is starting a stream capture, or is stuck in the driver",
		[GATE_UNMAPS] = "the program is unmapping memory, or is stuck in the driver",
	};
	TRY(gate_lay(name));
	gates[name].closed = true;
	for (double until = now_ms() + CLOSING_MS; gates[name].calls.under_way; sleep_ms(POLL_MS))
		if (now_ms() > until)
			return decline(reasons[name]);
	return NULL;
}

void gate_open(enum gate_name name)
{
	gates[name].closed = false;
}

bool gate_pin(uint64_t address, uint64_t size)
{
	if (pinned_end)
		return false;
	pinned_start = address;
	pinned_end = address + size;
	return true;
}

void gate_unpin(void)
{
	pinned_end = 0;
}

struct agent_unloads *gate_unloads(void)
{
	return &gates[GATE_UNLOADS].calls;
}
