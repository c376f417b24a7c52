#include "worker/checks.h"

#include <sys/stat.h>
#include <unistd.h>

#include "base/file.h"
#include "base/procfs.h"
#include "worker/borrow.h"
#include "worker/claim.h"
#include "worker/inject.h"
#include "worker/libcuda.h"
#include "worker/subscriber.h"

enum { TIDYING_MS = 100, CAPABILITY_SYS_PTRACE = 19 };

struct subject {
	pid_t pid;
	uint64_t start_time;
	struct process process;
	double patience_ms; /* how long to wait for another worker to let go */
	char *note;	    /* what a check that passed has seen */
};

static struct error *check_driver(struct subject *subject)
{
	TRY(libcuda_load());
	subject->note = xstrdup(libcuda_path());
	return NULL;
}

static struct error *check_debugger_library(struct subject *subject)
{
	struct api_version version;
	TRY(libcuda_api_version(&version));
	subject->note = xasprintf("debugger interface %u.%u.%u", version.major, version.minor,
				  version.revision);
	if (libcuda_symbol("cudbgInitiateDebuggerAttachProcedureFd"))
		append_text(&subject->note,
			    "; attaches by descriptor, which is untested on hardware");
	return NULL;
}

static uint64_t status_number(pid_t pid, const char *key, int base)
{
	autofree char *value = proc_status(pid, key);
	return value ? strtoull(value, NULL, base) : 0;
}

static struct error *explain_denial(pid_t pid)
{
	bool privileged = status_number(getpid(), "CapEff", 16) >> CAPABILITY_SYS_PTRACE & 1;
	unsigned owner = (unsigned)status_number(pid, "Uid", 10);
	CLEANUP(bytes_free) struct bytes yama = { 0 };
	free(file_read("/proc/sys/kernel/yama/ptrace_scope", 16, &yama));
	int scope = yama.size ? yama.data[0] - '0' : 0;
	if (owner != geteuid() && !privileged)
		return error_new(
			ERR_PTRACE,
			"process %d belongs to another user (uid %u); run cudaliv as that user",
			pid, owner);
	if (scope == 3)
		return error_new(ERR_PTRACE, "Yama forbids all ptrace (kernel.yama.ptrace_scope is "
					     "3); lower that setting and reboot");
	if (scope == 1 && !privileged)
		return error_new(ERR_PTRACE,
				 "Yama forbids ptrace of process %d (kernel.yama.ptrace_scope is "
				 "1); start the "
				 "program with 'cudaliv run -- COMMAND', or run 'sudo sysctl "
				 "kernel.yama.ptrace_scope=0'",
				 pid);
	if (!privileged)
		return error_new(ERR_PTRACE,
				 "ptrace of process %d needs the capability CAP_SYS_PTRACE; run "
				 "cudalived as "
				 "root, in a container with --cap-add SYS_PTRACE",
				 pid);
	return error_new(ERR_PTRACE,
			 "a security module denies ptrace of process %d; see the AppArmor, SELinux "
			 "or seccomp policy",
			 pid);
}

static struct error *check_access(struct subject *subject)
{
	struct error *err = process_open(&subject->process, subject->pid, subject->start_time);
	if (err && err->code == ERR_PTRACE) {
		free(err);
		return explain_denial(subject->pid);
	}
	subject->note = xstrdup("ptrace is allowed");
	return err;
}

static struct error *check_uses_cuda(struct subject *subject)
{
	if (!subject->process.libcuda)
		return error_new(ERR_NOT_CUDA,
				 "process %d is not a CUDA process: it has not loaded libcuda; "
				 "wait until it uses "
				 "the GPU, or pick one from cudaliv ps",
				 subject->pid);
	subject->note = xstrdup("it has loaded libcuda");
	return NULL;
}

static bool same_file(const char *one, const char *other)
{
	struct stat a, b;
	return !stat(one, &a) && !stat(other, &b) && a.st_dev == b.st_dev && a.st_ino == b.st_ino;
}

static bool same_namespace(pid_t pid, const char *kind)
{
	autofree char *own = xasprintf("/proc/self/ns/%s", kind);
	autofree char *theirs = xasprintf("/proc/%d/ns/%s", pid, kind);
	return access(own, F_OK) || same_file(own, theirs);
}

static struct error *check_namespaces(struct subject *subject)
{
	pid_t pid = subject->pid;
	if (!same_namespace(pid, "pid"))
		return error_new(
			ERR_NAMESPACE,
			"process %d is in another pid namespace; run cudaliv inside its container, "
			"for example with docker exec or 'nsenter -a -t %d'",
			pid, pid);
	autofree char *variable = proc_environment(pid, "TMPDIR");
	const char *theirs = variable ? variable : "/tmp";
	const char *ours = folder_of_temporaries();
	autofree char *seen =
		xasprintf("/proc/%d/%s/%s", pid, *theirs == '/' ? "root" : "cwd", theirs);
	if (same_file(seen, ours)) {
		subject->note = xasprintf("same pid namespace, same %s", ours);
		return NULL;
	}
	if (!same_namespace(pid, "mnt"))
		return error_new(ERR_NAMESPACE,
				 "process %d is in another mount namespace, with its own %s; run "
				 "cudaliv there, "
				 "for example with 'nsenter -m -t %d'",
				 pid, theirs, pid);
	return error_new(ERR_NAMESPACE,
			 "process %d has TMPDIR %s and cudalived has %s, but the driver needs one "
			 "folder that "
			 "exists; run cudaliv shutdown, then attach with TMPDIR=%s",
			 pid, theirs, ours, theirs);
}

static struct error *check_same_libcuda(struct subject *subject)
{
	/* The first page has the ELF header, the segment table and the build id. */
	char page[4096];
	autofree char *path = NULL;
	if (process_read(&subject->process, subject->process.libcuda, page, sizeof page) &&
	    !memcmp(page, libcuda_base(), sizeof page)) {
		subject->note = xstrdup("the same build as cudalived's");
		return NULL;
	}
	proc_find_library(subject->pid, "libcuda.so", NULL, &path);
	return error_new(ERR_OTHER_LIBCUDA,
			 "process %d uses another libcuda (%s) than cudalived (%s); run cudaliv "
			 "shutdown, then "
			 "attach with that library's folder first in LD_LIBRARY_PATH",
			 subject->pid, path ? path : "now unloaded", libcuda_path());
}

static struct error *check_glibc(struct subject *subject)
{
	subject->note = xstrdup("it can load the agent");
	return inject_check(&subject->process);
}

static struct error *check_mps(struct subject *subject)
{
	autofree char *folder = proc_environment(subject->pid, "CUDA_MPS_PIPE_DIRECTORY");
	autofree char *control = xasprintf(" %s/control\n", folder ? folder : "/tmp/nvidia-mps");
	autofree char *sockets = proc_read(subject->pid, "net/unix");
	if (sockets && strstr(sockets, control))
		return error_new(ERR_MPS,
				 "process %d runs under MPS, whose clients the driver cannot "
				 "debug; start it with "
				 "CUDA_MPS_PIPE_DIRECTORY set to an empty folder, or stop MPS",
				 subject->pid);
	subject->note = xstrdup("not in use");
	return NULL;
}

static struct error *refuse_other_debugger(const struct process *process)
{
	pid_t tracer = (pid_t)status_number(process->pid, "TracerPid", 10);
	if (tracer)
		return error_new(ERR_OTHER_DEBUGGER,
				 "another debugger (pid %d) traces process %d; detach it first",
				 tracer, process->pid);
	if (!process_get(process, "cudbgDebuggerInitialized"))
		return NULL;
	pid_t client = (pid_t)process_get(process, "cudbgApiClientPid");
	struct proc_stat stat;
	if (proc_stat(client, &stat))
		return error_new(ERR_OTHER_DEBUGGER,
				 "another debugger (pid %d) holds the GPU work of process %d; "
				 "detach it first",
				 client, process->pid);
	return error_new(ERR_WORKER_LOST,
			 "a debugger (pid %d) died while it held process %d, whose GPU work may "
			 "hang; the driver "
			 "offers no way back, so restart the process if it does",
			 client, process->pid);
}

static struct error *check_other_debugger(struct subject *subject)
{
	TRY(claim_take(&subject->process, subject->patience_ms));
	subject->note = xstrdup("none is attached");
	return refuse_other_debugger(&subject->process);
}

struct error *checks_refuse_profiler(const struct process *process)
{
	autofree char *library = subscriber_find(process);
	if (!library)
		return NULL;
	return error_new(
		ERR_OTHER_DEBUGGER,
		"a profiler such as torch.profiler has run in process %d, and %s keeps the "
		"driver's one callback for tools, which the debugger needs; for the debugger, "
		"restart the program and do not profile it",
		process->pid, library);
}

static struct error *check_profiler(struct subject *subject)
{
	subject->note = xstrdup("none has run");
	return checks_refuse_profiler(&subject->process);
}

/*
 * Driver 580 accepts an attach before the first context, and then reports nothing and cannot
 * detach.
 */
static struct error *check_ready(const struct process *process)
{
	TRY(borrow_possible(process));
	if (libcuda_symbol("cudbgInitiateDebuggerAttachProcedureFd") ||
	    process_get(process, "cudbgAttachHandlerAvailable"))
		return NULL;
	return error_new(ERR_NOT_READY,
			 "process %d has no CUDA context yet; try again once it uses the GPU",
			 process->pid);
}

static struct error *check_threads(struct subject *subject)
{
	subject->note = xstrdup("running, with CUDA initialised");
	return borrow_possible(&subject->process);
}

static struct error *check_context(struct subject *subject)
{
	subject->note = xstrdup("it has one");
	return check_ready(&subject->process);
}

static const struct check {
	const char *name;
	struct error *(*run)(struct subject *);
	enum route routes;
	bool of_process;
	bool needs_driver;
	bool last_if_failed;
} checks[] = {
	{ "driver", check_driver, ROUTE_ANY, false, false, false },
	{ "debugger library", check_debugger_library, ROUTE_DEBUGGER, false, true, false },
	{ "access", check_access, ROUTE_ANY, true, false, true },
	{ "cuda", check_uses_cuda, ROUTE_ANY, true, false, true },
	{ "namespaces", check_namespaces, ROUTE_DEBUGGER, true, false, false },
	{ "mps", check_mps, ROUTE_ANY, true, false, false },
	{ "libcuda", check_same_libcuda, ROUTE_ANY, true, true, true },
	{ "other debuggers", check_other_debugger, ROUTE_ANY, true, true, true },
	{ "profilers", check_profiler, ROUTE_DEBUGGER, true, true, false },
	{ "glibc", check_glibc, ROUTE_AGENT, true, false, false },
	{ "state", check_threads, ROUTE_ANY, true, false, true },
	{ "context", check_context, ROUTE_DEBUGGER, true, false, false },
};

_Static_assert(ARRAY_SIZE(checks) <= MAX_FINDINGS, "raise MAX_FINDINGS");

size_t checks_diagnose(pid_t pid, struct finding findings[MAX_FINDINGS])
{
	struct proc_stat stat = { 0 };
	proc_stat(pid, &stat);
	struct subject subject = { .pid = pid,
				   .start_time = stat.start_time,
				   .patience_ms = TIDYING_MS };
	size_t count = 0;
	for (const struct check *check = checks; check < checks + ARRAY_SIZE(checks); check++) {
		if ((check->of_process && !pid) || (check->needs_driver && findings[0].code))
			continue;
		autofree struct error *err = check->run(&subject);
		autofree char *note = TAKE(subject.note);
		finding_set(&findings[count++], check->name, check->routes, err, note);
		if (err && check->last_if_failed)
			break;
	}
	return count;
}

static struct error *run_checks(struct subject *subject, enum route routes)
{
	for (const struct check *check = checks; check < checks + ARRAY_SIZE(checks); check++) {
		struct error *err = check->routes == routes ? check->run(subject) : NULL;
		free(TAKE(subject->note));
		TRY(err);
	}
	return NULL;
}

struct error *checks_admit(struct process *process, pid_t pid, uint64_t start_time)
{
	struct subject subject = { .pid = pid,
				   .start_time = start_time,
				   .patience_ms = CLAIM_WAIT_MS };
	TRY(run_checks(&subject, ROUTE_ANY));
	*process = subject.process;
	return NULL;
}

struct error *checks_before_hold(const struct process *process)
{
	static bool admitted;
	if (!process_alive(process))
		return process_gone_error(process);
	if (!admitted)
		TRY(run_checks(&(struct subject){ process->pid, .process = *process },
			       ROUTE_DEBUGGER));
	admitted = true;
	TRY(refuse_other_debugger(process));
	return check_ready(process);
}
