/* The thread that runs warps, through an instruction cache that no write reaches. */
#include <fcntl.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "machine.h"

enum { CACHE_SIZE = SM_COUNT * 14 << 10 };

/* Not in the library's data, which the worker searches for a profiler's callback. */
static uint8_t *cache;
static uint32_t cached_in[MEMORY_SIZE / CACHE_LINE], era = 1, lines_cached;

/* All processes count their turns on the GPU here. Another's turn empties our cache. */
static atomic_uint *turns;

static bool has_late_blocks, has_stalls;

void gpu_share_host_memory(void *start, size_t size)
{
	size_t index = machine->host_range_count++ % MOST_HOST_RANGES;
	machine->host_ranges[index].start = start;
	machine->host_ranges[index].size = size;
}

void *gpu_resolve(uint64_t address, size_t size)
{
	if (machine_reaches_host(address, size))
		return (void *)(uintptr_t)address;
	return machine_region(address, size) ? machine_bytes(address) : NULL;
}

void gpu_invalidate(void)
{
	era++;
	lines_cached = 0;
}

static const uint8_t *fetch(uint32_t device, uint64_t pc)
{
	uint64_t offset = pc - MEMORY_BASE, line = offset / CACHE_LINE;
	if (offset >= MEMORY_SIZE || offset % WORD)
		return NULL;
	if (cached_in[line] != era) {
		const struct region *region = machine_region(pc, WORD);
		if (!region || region->barred >> device & 1)
			return NULL;
		if (++lines_cached > CACHE_SIZE / CACHE_LINE)
			gpu_invalidate();
		memcpy(cache + line * CACHE_LINE, machine->memory + line * CACHE_LINE, CACHE_LINE);
		cached_in[line] = era;
	}
	return cache + offset;
}

/*
 * No event tells of it. The warps stay where they are, also for a debugger that comes later. But
 * under CUDASIM_LATE_FAULTS an illegal address is noticed a while later, or at an error barrier. If
 * the warp has exited by then, a later debugger sees nothing. One that is attached keeps the
 * context alive, and sees the fault, from then on in every hold, only if it has asked for such.
 */
static void raise_fault(const struct grid *grid, struct warp *warp)
{
	bool attached = machine->phase == ATTACHED;
	if (!warp->live) {
		if (attached && !(cudbgDebuggerCapabilities &
				  CUDBG_DEBUGGER_CAPABILITY_REPORT_EXCEPTIONS_IN_EXITED_WARPS))
			return;
		machine->fault.shown_to = attached ? 0 : UINT32_MAX;
	}
	machine->fault.survived = attached && !warp->live;
	machine->fault.exception = warp->exception;
	machine->fault.device = grid->device;
	machine->fault.pc = attached ? warp->error_pc : 0;
	machine->fault.address = warp->bad_address;
	machine->fault.warp = warp;
}

void gpu_forget_fault(void)
{
	struct warp *warp = machine->fault.warp;
	if (!machine->fault.pc || machine->fault.survived)
		return;
	if (warp->exception == CUDBG_EXCEPTION_WARP_ILLEGAL_INSTRUCTION ||
	    warp->exception == CUDBG_EXCEPTION_WARP_INVALID_PC)
		return;
	machine->fault.exception = warp->exception = CUDBG_EXCEPTION_NONE;
	machine->fault.pc = 0;
}

static void step(const struct grid *grid, struct warp *warp)
{
	enum { LATENESS = 64, ERROR_BARRIER = 0x9ab };
	uint64_t pc = warp->pc;
	const uint8_t *word = fetch(grid->device, pc);
	CUDBGException_t exception =
		word ? execute(word, grid, warp) : CUDBG_EXCEPTION_WARP_INVALID_PC;
	if (warp->is_broken && machine->phase != ATTACHED)
		exception = CUDBG_EXCEPTION_WARP_ILLEGAL_INSTRUCTION;
	warp->error_pc = exception && !warp->lateness ? pc : warp->error_pc;
	if (exception == CUDBG_EXCEPTION_WARP_ILLEGAL_ADDRESS && getenv("CUDASIM_LATE_FAULTS")) {
		warp->lateness = warp->lateness ? warp->lateness : LATENESS;
		exception = CUDBG_EXCEPTION_NONE;
	}
	if (warp->lateness && (!--warp->lateness || !warp->live ||
			       (word && (word[0] | (word[1] & 15) << 8) == ERROR_BARRIER))) {
		warp->lateness = 0;
		exception = CUDBG_EXCEPTION_WARP_ILLEGAL_ADDRESS;
	}
	warp->exception = exception;
	if (exception)
		raise_fault(grid, warp);
}

/* The GPU's size matters only beside an urgent grid. */
static bool has_room(const struct grid *wanting)
{
	int live = 0;
	for (const struct grid *grid = machine->grids; grid < machine->grids + MOST_GRIDS; grid++) {
		if (!grid->id || grid->device != wanting->device)
			continue;
		if (!wanting->urgent && grid->urgent && grid->started < grid->blocks)
			return false;
		for (int i = 0; (wanting->urgent || grid->urgent) && i < MOST_WARPS; i++)
			live += grid->warps[i].live;
	}
	return live < MOST_WARPS;
}

/* No GPU promises an order. Under CUDASIM_LATE_BLOCKS, every third grid's first block runs last. */
static bool must_wait(const struct grid *grid, const struct warp *warp)
{
	if (!has_late_blocks || warp->block || grid->id % 3)
		return false;
	for (int i = 0; i < MOST_WARPS; i++)
		if (grid->warps[i].live && grid->warps[i].block)
			return true;
	return grid->started < grid->blocks;
}

/*
 * Each warp gets an uneven share, so that a suspension finds them anywhere. A grid's first block
 * gets a full one to begin with, since no GPU starts the others long before it.
 */
static void run_grid(struct grid *grid)
{
	static unsigned seed = 1;
	enum { FULL_SHARE = 48 };
	bool any = false;
	for (struct warp *warp = grid->warps; warp < grid->warps + MOST_WARPS; warp++) {
		int share = grid->started ? 1 + rand_r(&seed) % FULL_SHARE : FULL_SHARE;
		if (!warp->live && grid->started < grid->blocks && has_room(grid))
			*warp = (struct warp){ true, grid->started++, grid->entry };
		for (int left = must_wait(grid, warp) ? 0 : share;
		     left-- && warp->live && !(warp->is_broken && machine->phase == ATTACHED) &&
		     (!machine->fault.exception || machine->fault.survived);)
			step(grid, warp);
		any |= warp->live;
	}
	if (any || grid->started < grid->blocks)
		return;
	machine->ends[grid->id % KEPT_ENDS] = machine_ns();
	cupti_note_end(grid);
	grid->id = 0;
}

/* Under CUDASIM_STALLS, a test can stall the whole GPU once a grid has run for a while. */
static void offer_stall(struct grid *grid)
{
	enum { LONG_RUN = 100 };
	if (!has_stalls || ++grid->turns != LONG_RUN)
		return;
	machine->stalled_ns = machine_ns();
	machine_unlock();
	step_fails("long grid");
	machine_lock();
	machine->stalled_ns = 0;
}

static void *run(void *unused)
{
	for (unsigned flushes = 0, own_turn = 0;; machine_pause()) {
		attach_serve();
		machine_lock();
		/* The program learns of a fault only when no debugger is attached. */
		machine->fault.delivered |= machine->fault.exception && !machine->fault.survived &&
					    machine->phase == DETACHED;
		for (struct grid *grid = machine->grids; grid < machine->grids + MOST_GRIDS;
		     grid++) {
			if (!grid->id || machine->suspended[grid->device] || machine->wedged)
				continue;
			unsigned turn = ++*turns;
			if (turn != own_turn + 1 || flushes != machine->flushes)
				gpu_invalidate();
			own_turn = turn;
			flushes = machine->flushes;
			run_grid(grid);
			offer_stall(grid);
		}
		machine_unlock();
	}
	return unused;
}

void gpu_start(void)
{
	char path[256];
	has_late_blocks = getenv("CUDASIM_LATE_BLOCKS");
	has_stalls = getenv("CUDASIM_STALLS");
	cache = mmap(NULL, MEMORY_SIZE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	machine_path(path, "gpu", 0);
	int fd = open(path, O_RDWR | O_CREAT | O_CLOEXEC | O_NOFOLLOW, 0600);
	if (cache == MAP_FAILED || fd < 0 || ftruncate(fd, sizeof *turns))
		abort();
	turns = mmap(NULL, sizeof *turns, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
	close(fd);
	pthread_t thread;
	pthread_create(&thread, NULL, run, NULL);
	pthread_setname_np(thread, "cuda-EvtHandlr");
	pthread_detach(thread);
}
