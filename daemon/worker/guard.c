/*
 * During an attach, driver 580 announces the loaded modules on its event thread, with no lock
 * against threads that load or unload one. For such a module, a small function of libcuda that
 * gives the debugger library its image follows a null pointer. That function has an error result,
 * so the thread is traced during the attach, and returns the error instead of crashing. Any other
 * signal is passed on.
 */
#include "worker/guard.h"

#include <signal.h>
#include <stdio.h>
#include <sys/ptrace.h>
#include <sys/user.h>
#include <sys/wait.h>

#include "base/procfs.h"

enum { NULL_IMAGE_FIELD = 0x18, INVALID_VALUE = 1, STOP_TIMEOUT_MS = 1000 };

static pid_t *threads;
static size_t thread_count;
static bool ending;

void guard_start(const struct process *process)
{
	autofree pid_t *all = NULL;
	ending = false;
	for (size_t i = proc_event_threads(process->pid, &all); i--;)
		if (!ptrace(PTRACE_SEIZE, all[i], 0, 0))
			*APPEND(threads, thread_count) = all[i];
}

static bool is_code_of(const struct process *process, uint64_t address, const char *library)
{
	autofree char *path = proc_code_at(process->pid, address);
	return path && strstr(path, library);
}

static bool rescue(const struct process *process, pid_t thread)
{
	struct user_regs_struct regs;
	siginfo_t fault;
	uint64_t caller;
	if (ptrace(PTRACE_GETSIGINFO, thread, 0, &fault) ||
	    ptrace(PTRACE_GETREGS, thread, 0, &regs) || fault.si_code != SEGV_MAPERR ||
	    (uintptr_t)fault.si_addr != NULL_IMAGE_FIELD || regs.rax ||
	    regs.rsp % 16 != sizeof caller ||
	    !process_read(process, regs.rsp, &caller, sizeof caller) ||
	    !is_code_of(process, regs.rip, "/libcuda.so") ||
	    !is_code_of(process, caller, "/libcudadebugger.so"))
		return false;
	regs.rip = caller;
	regs.rsp += sizeof caller;
	regs.rax = INVALID_VALUE;
	fprintf(stderr,
		"cudalive-worker: process %d changed a module during the attach, and was kept from "
		"crashing\n",
		process->pid);
	return !ptrace(PTRACE_SETREGS, thread, 0, &regs);
}

/* Lets a thread that has stopped go on, traced or not. True when it is no longer traced. */
static bool serve(const struct process *process, pid_t thread, bool detach)
{
	int status;
	pid_t changed = waitpid(thread, &status, __WALL | WNOHANG);
	if (!changed)
		return false;
	if (changed < 0 || !WIFSTOPPED(status))
		return true;
	bool event = status >> 16;
	long signal = event || (WSTOPSIG(status) == SIGSEGV && rescue(process, thread))
			      ? 0
			      : WSTOPSIG(status);
	if (detach)
		return !ptrace(PTRACE_DETACH, thread, 0, signal);
	/* A stop of the whole process must hold for this thread too. */
	ptrace(event && WSTOPSIG(status) != SIGTRAP ? PTRACE_LISTEN : PTRACE_CONT, thread, 0,
	       signal);
	return false;
}

void guard_serve(const struct process *process)
{
	for (size_t i = thread_count; i--;)
		if (serve(process, threads[i], ending))
			threads[i] = threads[--thread_count];
}

void guard_end(const struct process *process)
{
	ending = true;
	for (size_t i = 0; i < thread_count; i++)
		ptrace(PTRACE_INTERRUPT, threads[i], 0, 0);
	/* A thread that misses this deadline is detached by a later guard_serve(). */
	for (double deadline = now_ms() + STOP_TIMEOUT_MS; thread_count && now_ms() < deadline;
	     sleep_ms(0.05))
		guard_serve(process);
}
