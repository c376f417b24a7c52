/* The debugger API: the session, its events and suspension. */
#include "client.h"

#include <dlfcn.h>
#include <fcntl.h>
#include <sched.h>
#include <signal.h>
#include <string.h>
#include <sys/eventfd.h>
#include <sys/mman.h>
#include <unistd.h>

#include "wire/callback_slot.h"

enum { LOST_DESCRIPTORS = 5 }; /* at each attach */
enum { STRAGGLER_NS = 50000000 };

static void (*callback)(callback_data *);
static pthread_t notifier;
static atomic_bool notifying, straggling;
/* From clearAttachState until finalize, the GPUs stay as they are. */
static bool detaching;

static pid_t target_pid(void)
{
	return (pid_t)strtol(machine->service_pipe + strlen("/proc/"), NULL, 10);
}

static void tell(unsigned *told)
{
	machine->launches_seen = machine->launches_announced;
	if (*told != machine->posted && callback) {
		*told = machine->posted;
		callback(&(callback_data){ 0 });
	}
}

/* After the detach the real driver's threads sleep, once they have answered the last launch. */
static void *notify(void *has_missed_replay)
{
	unsigned told = 0;
	if (!has_missed_replay && client_sockets_have_greeted(true))
		machine->phase = REPLAY_DUE;
	while (notifying && machine->phase != DETACHED) {
		tell(&told);
		if (!straggling)
			machine_pause();
	}
	/* The last event is posted under this lock. */
	machine_lock();
	machine_unlock();
	tell(&told);
	for (uint64_t end = machine_ns() + STRAGGLER_NS; straggling && machine_ns() < end;)
		sched_yield();
	straggling = false;
	return NULL;
}

/* A call of the real API can get behind a request to the program's service thread. */
static void await_descriptor(void)
{
	unsigned before = machine->descriptors_sent;
	int fd = open(machine->service_pipe, O_WRONLY | O_CLOEXEC);
	if (fd < 0)
		return;
	if (write(fd, &(char){ SEND_DESCRIPTOR }, 1) == 1)
		while (machine->descriptors_sent == before)
			machine_pause();
	close(fd);
}

static CUDBGResult initialize(void)
{
	char path[256];
	machine_path(path, "client", getpid());
	if (step_fails("initialize") || cudbgApiClientPid != (uint32_t)getpid() ||
	    !cudbgApiClientRevision)
		return CUDBG_ERROR_INITIALIZATION_FAILURE;
	int fd = open(path, O_RDWR | O_CLOEXEC);
	if (fd < 0)
		return CUDBG_ERROR_INITIALIZATION_FAILURE;
	unlink(path);
	machine = mmap(NULL, sizeof *machine, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
	close(fd);
	for (int i = 0; i < LOST_DESCRIPTORS; i++)
		eventfd(0, EFD_CLOEXEC);
	await_descriptor();
	machine->posted = machine->read = machine->acknowledged = 0;
	machine->session++;
	client_sockets_open(target_pid());
	notifying = true;
	pthread_create(&notifier, NULL, notify,
		       client_sockets_have_greeted(false) ? machine : NULL);
	return CUDBG_SUCCESS;
}

static CUDBGResult set_callback(void (*function)(callback_data *))
{
	if (step_fails("setNotifyNewEventCallback"))
		return CUDBG_ERROR_INTERNAL;
	callback = function;
	return CUDBG_SUCCESS;
}

static CUDBGResult next_event(CUDBGEventQueueType type, CUDBGEvent *event)
{
	if (machine && (type != CUDBG_EVENT_QUEUE_TYPE_SYNC || machine->read == machine->posted))
		return CUDBG_ERROR_NO_EVENT_AVAILABLE;
	STEP("getNextEvent");
	*event = machine->events[machine->read++ % EVENT_RING];
	return CUDBG_SUCCESS;
}

static CUDBGResult acknowledge(void)
{
	STEP("acknowledgeSyncEvents");
	machine->acknowledged = machine->read;
	return CUDBG_SUCCESS;
}

/* The library reports a suspension that the kernel driver has refused as done. */
static bool was_refused;

static CUDBGResult suspend(uint32_t dev)
{
	STEP("suspendDevice");
	if (detaching)
		return CUDBG_SUCCESS;
	was_refused = !client_code_suspend();
	machine_lock();
	bool already = atomic_exchange(&machine->suspended[dev], true);
	machine_unlock();
	return already ? CUDBG_ERROR_SUSPENDED_DEVICE : CUDBG_SUCCESS;
}

static CUDBGResult let_run(uint32_t dev)
{
	if (!machine->suspended[dev])
		return CUDBG_ERROR_RUNNING_DEVICE;
	client_code_on_resume();
	machine->flushes += !was_refused;
	machine->described[dev] = false;
	for (struct grid *grid = machine->grids; grid < machine->grids + MOST_GRIDS; grid++)
		for (size_t i = 0; grid->device == dev && i < MOST_WARPS; i++)
			grid->warps[i].is_broken = false;
	machine->suspended[dev] = false;
	return CUDBG_SUCCESS;
}

static CUDBGResult resume(uint32_t dev)
{
	STEP("resumeDevice");
	return detaching ? CUDBG_SUCCESS : let_run(dev);
}

static CUDBGResult finalize(void)
{
	STEP("finalize");
	/* The real launch goes on in memory that this has freed. */
	if (straggling)
		kill(target_pid(), SIGSEGV);
	notifying = detaching = false;
	pthread_join(notifier, NULL);
	for (uint32_t dev = 0; dev < MOST_DEVICES; dev++)
		let_run(dev);
	if (machine->phase != DETACHED)
		machine->phase = CLEANUP_DUE;
	client_sockets_close();
	munmap(machine, sizeof *machine);
	machine = NULL;
	return CUDBG_SUCCESS;
}

static CUDBGResult clear_attach_state(void)
{
	STEP("clearAttachState");
	detaching = true;
	return CUDBG_SUCCESS;
}

static CUDBGResult request_cleanup(uint32_t flag)
{
	STEP("requestCleanupOnDetach");
	if (!flag || !machine->detach_called)
		return CUDBG_ERROR_INVALID_ARGS;
	if (!client_sockets_can_detach())
		return CUDBG_ERROR_INTERNAL;
	await_descriptor();
	straggling = step_fails("queued launch");
	machine_lock();
	machine->phase = CLEANUP_DUE;
	machine_unlock();
	return CUDBG_SUCCESS;
}

CUDBGResult cudbgGetAPIVersion(uint32_t *major, uint32_t *minor, uint32_t *rev)
{
	/* The real driver has its answer from that library. */
	dlopen("libcudadebugger.so.1", RTLD_NOW);
	*major = 13;
	*minor = 0;
	*rev = 163;
	return getenv("CUDASIM_NO_DEBUGGER") ? CUDBG_ERROR_INTERNAL : CUDBG_SUCCESS;
}

CUDBGResult cudbgGetAPI(uint32_t major, uint32_t minor, uint32_t rev, CUDBGAPI *api)
{
	static struct CUDBGAPI_st table = {
		.initialize = initialize,
		.finalize = finalize,
		.SET_CALLBACK = set_callback,
		.getNextEvent = next_event,
		.acknowledgeSyncEvents = acknowledge,
		.suspendDevice = suspend,
		.resumeDevice = resume,
		.clearAttachState = clear_attach_state,
		.requestCleanupOnDetach = request_cleanup,
	};
	if (step_fails("cudbgGetAPI"))
		return CUDBG_ERROR_INTERNAL;
	if (major * 100 + minor > 1300 || rev > 163)
		return CUDBG_ERROR_INCOMPATIBLE_API;
	client_code_fill(&table);
	client_state_fill(&table);
	client_data_fill(&table);
	*api = &table;
	return CUDBG_SUCCESS;
}
