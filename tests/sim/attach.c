/* The program's side of the debugger: its variables, its entry points and its events. */
#include <dlfcn.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include "machine.h"

uint32_t cudbgIpcFlag, cudbgApiClientPid, cudbgApiClientRevision, cudbgSessionId;
uint32_t cudbgDebuggerInitialized, cudbgDebuggerCapabilities, cudbgResumeForAttachDetach;
uint32_t cudbgAttachHandlerAvailable, cudbgRpcEnabled, cudbgUseExternalDebugger;
uint64_t cudbgReportedDriverInternalErrorCode;
#ifdef DESCRIPTOR_ATTACH
int32_t cudbgInitiateDebuggerAttachProcedureFd = -1;
#endif

pthread_mutex_t driver_lock = PTHREAD_MUTEX_INITIALIZER;
static int shared_fd, trigger[2], listener = -1;
#ifdef DESCRIPTOR_ATTACH
static bool builtin_is_retired = true;
#else
static bool builtin_is_retired;
#endif

/* The machine must be locked. */
void events_post(CUDBGEvent event)
{
	machine->events[machine->posted % EVENT_RING] = event;
	machine->posted++;
}

/* Like the real driver, waits for ever on a client that has died. */
void events_post_and_wait(CUDBGEvent event)
{
	machine_lock();
	bool listened = machine->phase == ATTACHED;
	if (listened)
		events_post(event);
	unsigned number = machine->posted;
	machine_unlock();
	while (listened && machine->phase == ATTACHED && machine->acknowledged < number)
		machine_pause();
}

static CUDBGEvent module_event(const struct module *module)
{
	uint64_t handle = (uint64_t)(module - machine->modules) + 1;
	return (CUDBGEvent){ CUDBG_EVENT_ELF_IMAGE_LOADED,
			     .cases.elfImageLoaded = { .dev = module->device,
						       .module = module->id,
						       .size = module->size,
						       .handle = handle } };
}

void events_announce_module(const struct module *module)
{
	CUDBGEvent event = module_event(module);
	if (!module->live)
		event.kind = CUDBG_EVENT_ELF_IMAGE_UNLOADED;
	events_post_and_wait(event);
}

void attach_notify_builtin_debugger(void)
{
	bool meets_detach = cudbgUseExternalDebugger && machine->detach_called;
	while (meets_detach && cudbgUseExternalDebugger && machine->detach_called)
		machine_pause();
	if (builtin_is_retired || cudbgUseExternalDebugger || !(cudbgIpcFlag || meets_detach))
		return;
	pthread_mutex_lock(&driver_lock);
	for (;;)
		pause();
}

/* A child that was forked during an earlier hold may still have the name. */
static void listen_for_client(void)
{
	struct sockaddr_un name = { AF_UNIX };
	snprintf(name.sun_path + 1, sizeof name.sun_path - 1, "cudasim_%u_%u", cudbgApiClientPid,
		 cudbgSessionId);
	listener = socket(AF_UNIX, SOCK_STREAM, 0);
	if (bind(listener, (struct sockaddr *)&name, sizeof name)) {
		close(listener);
		listener = -1;
	}
}

static void begin_attach(void)
{
	char link[256], path[64];
	if (!tools_admit_debugger()) {
		cudbgReportedDriverInternalErrorCode = CUDBG_ERROR_INITIALIZATION_FAILURE;
		return;
	}
	listen_for_client();
	machine_path(link, "client", (int)cudbgApiClientPid);
	snprintf(path, sizeof path, "/proc/%d/fd/%d", getpid(), shared_fd);
	snprintf(machine->service_pipe, sizeof machine->service_pipe, "/proc/%d/fd/%d", getpid(),
		 trigger[1]);
	cudbgUseExternalDebugger = cudbgDebuggerInitialized = 1;
	cudbgResumeForAttachDetach = 1;
	machine->detach_called = false;
	machine->phase = ATTACH_CALLED;
	unlink(link);
	if (symlink(path, link))
		cudbgReportedDriverInternalErrorCode = CUDBG_ERROR_OS_RESOURCES;
}

static void try_attach(const char *step)
{
	if (step_fails(step) || machine->phase != DETACHED || pthread_mutex_trylock(&driver_lock)) {
		cudbgReportedDriverInternalErrorCode = CUDBG_ERROR_ATTACH_NOT_POSSIBLE;
		return;
	}
	begin_attach();
	pthread_mutex_unlock(&driver_lock);
}

void cudbgApiAttach(void)
{
	try_attach("cudbgApiAttach");
}

void cudbgApiDetach(void)
{
	if (!cudbgUseExternalDebugger) {
		builtin_is_retired |= !cudbgAttachHandlerAvailable;
		return;
	}
	/* It has no way to fail, so a fault can only stall it. */
	step_fails("cudbgApiDetach");
	machine->detach_called = true;
	cudbgResumeForAttachDetach = 1;
}

static void replay(void)
{
	enum { NEVER_FREED_MIB = 20 };
	machine_use_mib(NEVER_FREED_MIB);
	contexts_replay();
	for (struct module *module = machine->modules; module < machine->modules + MOST_MODULES;
	     module++)
		if (module->live) {
			module->only_shown = 0;
			events_post(module_event(module));
		}
	for (size_t i = 0; i < MOST_GRIDS; i++)
		machine->grids[i].predates_attach = true;
	events_post((CUDBGEvent){ CUDBG_EVENT_ATTACH_COMPLETE });
	machine->phase = ATTACHED;
}

/* Has no frame, and reads the field at 0x18 of its argument through rax. */
int read_image_size(const void *image);
__asm__(".pushsection .text\n"
	".hidden read_image_size\n"
	"read_image_size: mov %rdi, %rax; mov 0x18(%rax), %rcx; xor %eax, %eax; ret\n"
	".popsection");

/* The real replay crashes like this on a module that another thread is loading or unloading. */
static void meet_changing_module(void)
{
	bool (*describe)(int (*)(const void *), const void *) =
		dlsym(dlopen("libcudadebugger.so.1", RTLD_NOW), "describe_module");
	if (!describe || describe(read_image_size, NULL))
		abort();
}

void attach_serve(void)
{
	/* One that falls due after this look waits for the next, so that none skips its step. */
	bool due = machine->phase == REPLAY_DUE;
	if (due && step_fails("replay"))
		meet_changing_module();
	machine_lock();
	if (due && machine->phase == REPLAY_DUE && !cudbgRpcEnabled && listener >= 0)
		replay();
	if (machine->phase == CLEANUP_DUE) {
		close(listener);
		cudbgUseExternalDebugger = 0;
		machine->phase = DETACHED;
		gpu_forget_fault();
		if (!step_fails("detach complete"))
			events_post((CUDBGEvent){ CUDBG_EVENT_DETACH_COMPLETE });
	}
	machine_unlock();
}

/* The real driver's service thread sleeps in poll() too, and is the one that gets borrowed. */
static void *service(void *unused)
{
	for (char request;;) {
		if (poll(&(struct pollfd){ trigger[0], POLLIN, 0 }, 1, -1) <= 0 ||
		    read(trigger[0], &request, 1) != 1)
			continue;
		if (request == SEND_DESCRIPTOR)
			machine->descriptors_sent++;
		else
			try_attach("attach procedure");
	}
	return unused;
}

void attach_start_threads(int machine_fd)
{
	sigset_t all, old;
	pthread_t thread;
	shared_fd = machine_fd;
	cudbgRpcEnabled = getenv("CUDASIM_AFTER_CUDA_GDB") != NULL;
	if (pipe2(trigger, O_CLOEXEC))
		abort();
	sigfillset(&all);
	pthread_sigmask(SIG_SETMASK, &all, &old);
	/* The real event thread lets a crash reach the program's handler. */
	sigdelset(&all, SIGSEGV);
	pthread_sigmask(SIG_SETMASK, &all, NULL);
	gpu_start();
	sigfillset(&all);
	pthread_sigmask(SIG_SETMASK, &all, NULL);
	pthread_create(&thread, NULL, service, NULL);
	pthread_setname_np(thread, "cuda00001400006");
	pthread_detach(thread);
	pthread_sigmask(SIG_SETMASK, &old, NULL);
#ifdef DESCRIPTOR_ATTACH
	cudbgInitiateDebuggerAttachProcedureFd = trigger[1];
#endif
}
