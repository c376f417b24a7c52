#include "worker/hold.h"

#include <fcntl.h>
#include <stdio.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include "base/file.h"
#include "wire/callback_slot.h"
#include "worker/borrow.h"
#include "worker/checks.h"
#include "worker/connection.h"
#include "worker/exit_handlers.h"
#include "worker/fault.h"
#include "worker/gpu_lock.h"
#include "worker/guard.h"
#include "worker/libcuda.h"
#include "worker/resident.h"
#include "worker/rm_send.h"
#include "worker/stragglers.h"
#include "worker/subscriber.h"
#include "worker/timeout.h"
#include "worker/warps.h"

enum { CALL_TIMEOUT_MS = 5000, REPLAY_TIMEOUT_MS = 30000, DETACH_TIMEOUT_MS = 10000 };
enum { ATTEMPTS = 3 };

/* Repeats a driver call whose failure would leave the target stuck. */
#define INSIST(result, call)                                                                       \
	for (int attempt = 0; attempt < ATTEMPTS && ((result) = (call)) != CUDBG_SUCCESS;          \
	     attempt++)                                                                            \
	sleep_ms(attempt)

static const char descriptor[] = "cudbgInitiateDebuggerAttachProcedureFd";
static const char refusal_report[] = "cudbgReportedDriverInternalErrorCode";

/* How far the hold has come. A release takes up the work from any stage. */
static enum { RELEASED, TRIGGERED, INITIALIZED, DETACH_CALLED, CLEANUP_REQUESTED } stage;
static bool attach_complete, detach_complete, detaching;
static CUDBGResult internal_error;

static void on_event(callback_data *unused)
{
	(void)unused;
	eventfd_write(session.wakeup, 1);
}

static void remove_context(uint64_t handle)
{
	for (size_t i = session.context_count; i--;)
		if (session.contexts[i].handle == handle)
			session.contexts[i] = session.contexts[--session.context_count];
}

static void add_context(uint32_t device, uint64_t handle)
{
	if (device < WIRE_MAX_DEVICES)
		session.devices |= UINT64_C(1) << device;
	/* Like a module, a context counts once however often it is announced. */
	remove_context(handle);
	*APPEND(session.contexts, session.context_count) = (struct context){ device, handle };
}

static void remove_module(uint32_t device, uint64_t handle)
{
	size_t kept = 0;
	for (size_t i = 0; i < session.module_count; i++)
		if (session.modules[i].handle != handle || session.modules[i].info.device != device)
			session.modules[kept++] = session.modules[i];
	session.module_count = kept;
}

static void add_module(const struct elfImageLoaded_st *image)
{
	static uint32_t sightings;
	if (image->properties & CUDBG_ELF_IMAGE_PROPERTIES_SYSTEM)
		return;
	/* A module that is loaded during the attach may be announced twice. */
	remove_module(image->dev, image->handle);
	*APPEND(session.modules, session.module_count) = (struct module){
		.info = { .serial = (uint64_t)getpid() << 32 | ++sightings,
			  .id = image->module,
			  .device = image->dev },
		.handle = image->handle,
		.size = image->size,
	};
}

static void take_event(const CUDBGEvent *event)
{
	switch (event->kind) {
	case CUDBG_EVENT_ELF_IMAGE_LOADED:
		add_module(&event->cases.elfImageLoaded);
		break;
	case CUDBG_EVENT_ELF_IMAGE_UNLOADED:
		remove_module(event->cases.elfImageUnloaded.dev,
			      event->cases.elfImageUnloaded.handle);
		break;
	case CUDBG_EVENT_FUNCTIONS_LOADED:
		for (size_t i = 0; i < session.module_count; i++)
			if (session.modules[i].info.id == event->cases.functionsLoaded.module)
				session.modules[i].info.revision++;
		break;
	case CUDBG_EVENT_CTX_CREATE:
		add_context(event->cases.contextCreate.dev, event->cases.contextCreate.context);
		break;
	case CUDBG_EVENT_CTX_DESTROY:
		remove_context(event->cases.contextDestroy.context);
		break;
	case CUDBG_EVENT_ALL_DEVICES_SUSPENDED:
		session.suspended = session.devices;
		session.trapped = true;
		fault_notice();
		break;
	case CUDBG_EVENT_INTERNAL_ERROR:
		internal_error = event->cases.internalError.errorType;
		break;
	case CUDBG_EVENT_ATTACH_COMPLETE:
		attach_complete = true;
		break;
	case CUDBG_EVENT_DETACH_COMPLETE:
		detach_complete = true;
		break;
	default:
		break;
	}
}

static bool drain(CUDBGEventQueueType queue)
{
	bool any = false;
	for (int failures = 0; failures < ATTEMPTS;) {
		CUDBGEvent event;
		CUDBGResult result = session.api->getNextEvent(queue, &event);
		if (result == CUDBG_ERROR_NO_EVENT_AVAILABLE ||
		    (!result && event.kind == CUDBG_EVENT_INVALID))
			break;
		if (result) {
			failures++;
		} else {
			take_event(&event);
			any = true;
		}
	}
	return any;
}

void session_serve_events(void)
{
	eventfd_t count;
	guard_serve(&session.process);
	eventfd_read(session.wakeup, &count);
	if (stage < INITIALIZED)
		return;
	CUDBGResult result;
	if (drain(CUDBG_EVENT_QUEUE_TYPE_SYNC))
		INSIST(result, session.api->acknowledgeSyncEvents());
	drain(CUDBG_EVENT_QUEUE_TYPE_ASYNC);
}

void session_serve_events_for(double ms)
{
	for (double deadline = now_ms() + ms; now_ms() < deadline;)
		if (wait_readable(session.wakeup, deadline - now_ms()))
			session_serve_events();
}

static struct error *await(const bool *done, double timeout_ms, const char *what)
{
	struct timeout timeout = timeout_for(session.process.pid, timeout_ms);
	for (; !*done; session_serve_events()) {
		if (!process_alive(&session.process))
			return process_gone_error(&session.process);
		if (internal_error) {
			CUDBGResult result = internal_error;
			internal_error = CUDBG_SUCCESS;
			return api_error(result, what);
		}
		if (timeout_is_over(&timeout))
			return error_new(ERR_TIMEOUT,
					 "the driver in process %d did not finish the %s within "
					 "%.0f s; check that the process is not stopped",
					 session.process.pid, what, timeout_ms / 1000);
		wait_readable(session.wakeup, 20);
	}
	return NULL;
}

/* The GPU lock is kept for as long as an attach, a suspension or a detach lasts. */
static void unlock_if_running(void)
{
	if (!session.suspended && !detaching)
		gpu_unlock();
}

static struct error *check_suspendable(void)
{
	if (rm_suspension_has_failed())
		session.status->unsuspendable = true;
	if (!session.status->unsuspendable)
		return NULL;
	return error_new(
		ERR_DRIVER,
		"the driver could not suspend process %d, which happens after another "
		"process has faulted on its GPU. The program runs on, and commands that "
		"need no debugger still work. To try the debugger again, detach and attach; "
		"a try that fails stops the GPU for 30 s",
		session.process.pid);
}

static struct error *suspend_devices(void)
{
	for (uint32_t device = 0; device < WIRE_MAX_DEVICES; device++) {
		if (!((session.devices & ~session.suspended) >> device & 1))
			continue;
		CUDBGResult result = session.api->suspendDevice(device);
		if (result != CUDBG_ERROR_SUSPENDED_DEVICE)
			TRY(api_error(result, "suspendDevice"));
		session.suspended |= UINT64_C(1) << device;
	}
	return check_suspendable();
}

struct error *session_suspend(void)
{
	gpu_lock(session.status, session_serve_events_for);
	uint64_t before = session.suspended;
	struct error *err = suspend_devices();
	unlock_if_running();
	TRY(err);
	if (!before)
		session.suspended_at = now_ms();
	/*
	 * Driver 580 sends no event for a fault. The kernel just stands still while the debugger is
	 * attached.
	 */
	if (session.suspended != before && fault_notice())
		session.trapped = true;
	session.stale = false;
	return NULL;
}

struct error *session_suspend_to_put_back(void)
{
	autofree struct error *err = session_suspend();
	if (!session.status->unsuspendable)
		return TAKE(err);
	session.status->owes_flush = true;
	return NULL;
}

struct error *session_resume(void)
{
	struct error *err = NULL;
	for (uint32_t device = 0; device < WIRE_MAX_DEVICES; device++) {
		if (!(session.suspended >> device & 1))
			continue;
		CUDBGResult result;
		INSIST(result, session.api->resumeDevice(device));
		if (result == CUDBG_SUCCESS || result == CUDBG_ERROR_RUNNING_DEVICE) {
			warps_forget(device);
			session.resumptions++;
			session.suspended &= ~(UINT64_C(1) << device);
		} else {
			err = error_first(err, api_error(result, "resumeDevice"));
		}
	}
	unlock_if_running();
	return err;
}

static struct error *put(const char *variable, uint32_t value)
{
	return process_put(&session.process, variable, value)
		       ? NULL
		       : process_gone_error(&session.process);
}

/* initialize() fails for ever unless the client's own libcuda has these variables set too. */
static struct error *put_on_both_sides(const char *variable, uint32_t value)
{
	uint32_t *own = libcuda_symbol(variable);
	if (own)
		*own = value;
	return put(variable, value);
}

static struct error *prepare(void)
{
	struct api_version version;
	TRY(libcuda_api_version(&version));
	TRY(put_on_both_sides("cudbgApiClientPid", (uint32_t)getpid()));
	TRY(put_on_both_sides("cudbgApiClientRevision", version.revision));
	/*
	 * The target listens on an abstract socket that is named by our pid and this number. A
	 * child that it forks during a hold keeps that socket, so under the same name a later hold
	 * would connect to the child, which never answers. The number comes from the clock, so it
	 * does not repeat for any worker.
	 */
	TRY(put_on_both_sides("cudbgSessionId", (uint64_t)now_ms() % INT32_MAX));
	/* cuda-gdb leaves this set, and the attach would then wait for cuda-gdb for ever. */
	TRY(put("cudbgRpcEnabled", 0));
	/*
	 * The documented attach sets this flag, and clears it after the detach. But the detach
	 * first clears cudbgUseExternalDebugger, and a thread that then finds the flag set waits
	 * for ever for libcuda's built-in debugger. Events arrive without the flag, so it stays
	 * clear.
	 */
	TRY(put("cudbgIpcFlag", 0));
	__typeof__(cudbgGetAPI) *get_api = libcuda_symbol("cudbgGetAPI");
	TRY(api_error(get_api(version.major, version.minor, version.revision, &session.api),
		      "cudbgGetAPI"));
	TRY(api_error(session.api->SET_CALLBACK(on_event), "setNotifyNewEventCallback"));
	return put("cudbgDebuggerCapabilities",
		   CUDBG_DEBUGGER_CAPABILITY_LAZY_FUNCTION_LOADING |
			   CUDBG_DEBUGGER_CAPABILITY_SUSPEND_EVENTS |
			   CUDBG_DEBUGGER_CAPABILITY_REPORT_EXCEPTIONS_IN_EXITED_WARPS |
			   CUDBG_DEBUGGER_CAPABILITY_NO_CONTEXT_PUSH_POP_EVENTS);
}

static void enter_stage(int next)
{
	stage = next;
	session.status->held = stage != RELEASED;
	if (stage == TRIGGERED)
		connection_expect(session.process.pid);
	else if (stage == RELEASED)
		connection_forget();
}

static struct error *call_in_target(const char *function, pid_t *entered)
{
	struct remote_call call = { process_symbol(&session.process, function) };
	return borrow_call(&session.process, &call, CALL_TIMEOUT_MS, session_serve_events, entered);
}

/*
 * Under a debugger, a call that changes the current context waits for the GPU and then reports
 * itself. If the detach has ended meanwhile, it reports to libcuda's built-in debugger, and waits
 * 30 s for an answer. A detach with no debugger and no attach handler ends such reports for good.
 */
static struct error *retire_builtin_debugger(void)
{
	static const char handler[] = "cudbgAttachHandlerAvailable";
	static bool is_retired;
	uint32_t available = process_get(&session.process, handler);
	if (is_retired || process_get(&session.process, "cudbgUseExternalDebugger"))
		return NULL;
	TRY(put(handler, 0));
	struct error *err = call_in_target("cudbgApiDetach", &(pid_t){ 0 });
	is_retired = !err;
	return error_first(err, put(handler, available));
}

static struct error *trigger_by_call(void)
{
	pid_t entered;
	/*
	 * cudbgApiAttach has been seen to hang for ever joining a thread that a detach started,
	 * while that thread waits for a lock.
	 */
	borrow_await_rest(&session.process);
	TRY(retire_builtin_debugger());
	enter_stage(TRIGGERED);
	struct error *err = call_in_target("cudbgApiAttach", &entered);
	if (!entered)
		enter_stage(RELEASED);
	return err;
}

/*
 * Drivers from 590 on start the attach when a byte arrives in a pipe. The documented way to learn
 * of its end is a breakpoint in the target, which would kill it if we died. initialize() also shows
 * when the attach has ended.
 */
static struct error *trigger_by_descriptor(void)
{
	pid_t pid = session.process.pid;
	int32_t number;
	for (double deadline = now_ms() + CALL_TIMEOUT_MS;
	     (number = (int32_t)process_get(&session.process, descriptor)) < 0; sleep_ms(10))
		if (now_ms() > deadline)
			return error_new(ERR_NOT_READY,
					 "process %d has not initialised CUDA yet; try again once "
					 "it uses the GPU",
					 pid);
	autofree char *path = xasprintf("/proc/%d/fd/%d", pid, number);
	autoclose int pipe = open(path, O_WRONLY | O_NONBLOCK | O_CLOEXEC);
	/* Checked after the open, so that the path cannot have meant a later process. */
	if (!process_alive(&session.process))
		return process_gone_error(&session.process);
	enter_stage(TRIGGERED);
	if (pipe >= 0 && write_all(pipe, "", 1))
		return NULL;
	enter_stage(RELEASED);
	return error_new(ERR_PTRACE,
			 "cannot write to %s, which starts the attach; run cudaliv doctor %d", path,
			 pid);
}

/*
 * Initializes the API after an attach was triggered. If the target's driver has refused the attach,
 * the stage is RELEASED again.
 */
static struct error *initialize(CUDBGResult *refusal)
{
	struct timeout timeout = timeout_for(session.process.pid, CALL_TIMEOUT_MS);
	for (;; sleep_ms(1)) {
		if ((*refusal = process_get(&session.process, refusal_report))) {
			enter_stage(RELEASED);
			return NULL;
		}
		CUDBGResult result = connection_initialize(session.api);
		if (!result) {
			enter_stage(INITIALIZED);
			return NULL;
		}
		if (!process_alive(&session.process))
			return process_gone_error(&session.process);
		if (timeout_is_over(&timeout))
			return api_error(result, "initialize");
	}
}

static struct error *explain_refusal(CUDBGResult refusal)
{
	TRY(checks_refuse_profiler(&session.process));
	if (refusal != CUDBG_ERROR_ATTACH_NOT_POSSIBLE)
		return api_error(refusal, "attach");
	return error_new(
		ERR_NOT_READY,
		"the driver in process %d refuses a debugger; it may still be initialising, "
		"so try again, and check that it does not use MPS or a GPU that drives a "
		"display",
		session.process.pid);
}

static struct error *connect_to_driver(void)
{
	struct timeout timeout = timeout_for(session.process.pid, CALL_TIMEOUT_MS);
	for (;; sleep_ms(10)) {
		CUDBGResult refusal;
		TRY(put(refusal_report, 0));
		TRY(libcuda_symbol(descriptor) ? trigger_by_descriptor() : trigger_by_call());
		TRY(initialize(&refusal));
		exit_handlers_cancel(&session.process);
		if (!refusal)
			return NULL;
		/* The driver gives this refusal while another thread holds one of its locks. */
		if (refusal != CUDBG_ERROR_ATTACH_NOT_POSSIBLE || timeout_is_over(&timeout))
			return explain_refusal(refusal);
	}
}

static struct error *attach(void)
{
	attach_complete = detach_complete = false;
	session.context_count = 0;
	session.dead = session.status->faulted;
	internal_error = CUDBG_SUCCESS;
	TRY(prepare());
	TRY(connect_to_driver());
	if (process_get(&session.process, "cudbgResumeForAttachDetach"))
		TRY(await(&attach_complete, REPLAY_TIMEOUT_MS, "attach"));
	session_serve_events();
	return NULL;
}

struct error *session_acquire(void)
{
	if (session.attached)
		return NULL;
	TRY(session_release());
	TRY(check_suspendable());
	TRY(checks_before_hold(&session.process));
	TRY(subscriber_evict(&session.process));
	TRY(exit_handlers_prevent(&session.process));
	gpu_lock(session.status, session_serve_events_for);
	if (session.is_abandoned) {
		gpu_unlock();
		return error_new(ERR_CANCELLED, "the daemon has ended");
	}
	guard_start(&session.process);
	struct error *err = attach();
	guard_end(&session.process);
	unlock_if_running();
	if (err)
		return error_first(err, session_release());
	session.attached = true;
	session.status->holds++;
	return NULL;
}

static void go_without_cleanup(const char *what, const char *cause)
{
	fprintf(stderr,
		"cudalive-worker: the driver %s its cleanup in process %d (%s), which goes on "
		"without it\n",
		what, session.process.pid, cause);
}

/*
 * Runs with the devices suspended. After clearAttachState only finalize can resume them. So
 * clearAttachState comes after the call into the target, which can time out, and a refused cleanup
 * does not end the release.
 */
static struct error *request_detach(void)
{
	CUDBGResult result;
	if (stage == INITIALIZED) {
		session.attached = false;
		TRY(call_in_target("cudbgApiDetach", &(pid_t){ 0 }));
		enter_stage(DETACH_CALLED);
	}
	INSIST(result, session.api->clearAttachState());
	TRY(api_error(result, "clearAttachState"));
	uint32_t cleanup = process_get(&session.process, "cudbgResumeForAttachDetach");
	if (cleanup)
		INSIST(result, session.api->requestCleanupOnDetach(cleanup));
	if (result && process_alive(&session.process))
		go_without_cleanup("refused", cudbgGetErrorString(result));
	detach_complete |= !cleanup || result;
	TRY(put("cudbgDebuggerCapabilities", 0));
	TRY(put("cudbgDebuggerInitialized", 0));
	enter_stage(CLEANUP_REQUESTED);
	return NULL;
}

/*
 * The program's GPU work stands still until finalize, so the wait is repeated only for a stopped
 * program.
 */
static struct error *await_cleanup(void)
{
	autofree struct error *err = await(&detach_complete, DETACH_TIMEOUT_MS, "detach");
	if (err) {
		TRY(borrow_possible(&session.process));
		go_without_cleanup("did not finish", error_name(err->code));
	}
	return NULL;
}

static struct error *detach(void)
{
	if (stage < CLEANUP_REQUESTED)
		TRY(borrow_possible(&session.process));
	if (stage == TRIGGERED) {
		CUDBGResult refusal;
		TRY(initialize(&refusal));
		if (refusal)
			return NULL;
		free(await(&attach_complete, CALL_TIMEOUT_MS, "attach"));
	}
	struct error *err = NULL;
	if (stage < CLEANUP_REQUESTED) {
		for (int attempt = 0; attempt < ATTEMPTS; attempt++)
			free(session_suspend());
		fault_repeat();
		err = request_detach();
	}
	/* Resume even after a failure: the program must not stand still until the next try. */
	TRY(error_first(err, session_resume()));
	TRY(await_cleanup());
	stragglers_await(&session.process, session_serve_events_for);
	return NULL;
}

static struct error *release(void)
{
	CUDBGResult result;
	TRY(detach());
	exit_handlers_cancel(&session.process);
	resident_forget_all();
	rm_forget_contexts();
	session.attached = session.trapped = false;
	session.devices = session.suspended = 0;
	session.module_count = 0;
	/* An attach that the driver has refused leaves nothing to finalize. */
	if (stage != RELEASED)
		INSIST(result, session.api->finalize());
	enter_stage(RELEASED);
	return NULL;
}

struct error *session_release(void)
{
	if (stage == RELEASED)
		return NULL;
	detaching = true;
	gpu_lock(session.status, session_serve_events_for);
	struct error *err = release();
	detaching = false;
	unlock_if_running();
	return err;
}
