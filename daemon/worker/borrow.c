/*
 * Only the driver's own service threads are borrowed, and only while they sleep in poll(): there
 * they hold no lock of malloc, the loader or the driver, and the program's threads never notice.
 *
 * The call is set up like a signal handler. Its return address is libc's sigreturn stub, above
 * which lies a frame with the thread's registers and signal mask. So the thread finds its own way
 * back, even if the call outlasts its deadline or this process dies. Returning to a breakpoint
 * would kill the target in both cases, and a breakpoint on a thread that blocks signals also resets
 * the program's own handler.
 */
#include "worker/borrow.h"

#include <errno.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/ptrace.h>
#include <sys/syscall.h>
#include <sys/ucontext.h>
#include <sys/user.h>
#include <sys/wait.h>

#include "base/procfs.h"
#include "wire/errors.h"
#include "worker/loaded.h"
#include "worker/timeout.h"

#ifndef __x86_64__
#error "borrowing a thread is only written for x86-64"
#endif

enum { RED_ZONE = 128, SYSCALL_LENGTH = 2, STOP_TIMEOUT_MS = 1000 };
enum { SYSCALL_STOP = SIGTRAP | 0x80 };
/* The codes that Linux leaves in rax for a system call that it means to restart. */
enum { FIRST_RESTART_CODE = -516, LAST_RESTART_CODE = -512 };

struct frame {
	uint64_t return_address;
	ucontext_t context;
	_Alignas(64) struct user_fpregs_struct fpu;
};

struct tracee {
	pid_t tid;
	void (*meanwhile)(void);
	int status;
};

/*
 * The frame of a call that outlasted its deadline. The thread is still in that call while its stack
 * pointer is below the frame.
 */
static struct {
	pid_t tid;
	uint64_t frame;
} unfinished;

struct error *borrow_possible(const struct process *process)
{
	struct proc_stat stat;
	if (!proc_stat(process->pid, &stat))
		return process_gone_error(process);
	if (stat.state == 'T')
		return stopped_error(process->pid);
	autofree char *features = proc_status(process->pid, "x86_Thread_features");
	if (features && strstr(features, "shstk"))
		return error_new(
			ERR_PTRACE,
			"process %d has shadow stacks, which forbid calls into it; start it with "
			"GLIBC_TUNABLES=glibc.cpu.hwcaps=-SHSTK",
			process->pid);
	static bool had_threads;
	autofree pid_t *threads = NULL;
	if (proc_driver_threads(process->pid, &threads)) {
		had_threads = true;
		return NULL;
	}
	/*
	 * The driver's threads end only with their process, whose memory lasts until its last
	 * thread has gone.
	 */
	if (had_threads || !process_alive(process))
		return process_gone_error(process);
	return error_new(ERR_NOT_READY,
			 "process %d has not initialised CUDA yet; try again once it uses the GPU",
			 process->pid);
}

/* Returns the Linux kernel function in which the thread waits (its wchan), or NULL. */
static char *sleeping_place(const struct process *process, pid_t tid)
{
	autofree char *entry = xasprintf("task/%d/wchan", tid);
	return proc_read(process->pid, entry);
}

/*
 * The driver's permanent threads sleep in poll() or epoll_wait(). Without a wchan, any sleep
 * counts.
 */
static bool is_at_rest(const struct process *process, pid_t tid)
{
	struct proc_stat stat;
	/* The state comes first: a thread that runs has no wchan either. */
	if (!proc_stat(tid, &stat) || stat.state != 'S')
		return false;
	autofree char *place = sleeping_place(process, tid);
	return !place || !strcmp(place, "0") || strstr(place, "poll");
}

static bool has_passing_thread(const struct process *process)
{
	autofree pid_t *threads = NULL;
	for (size_t i = proc_driver_threads(process->pid, &threads); i--;)
		if (!is_at_rest(process, threads[i]))
			return true;
	return false;
}

void borrow_await_rest(const struct process *process)
{
	struct timeout timeout = timeout_for(process->pid, STOP_TIMEOUT_MS);
	while (has_passing_thread(process) && !timeout_is_over(&timeout))
		sleep_ms(1);
}

static uint64_t find_sigreturn_stub(const struct process *process)
{
	static const uint8_t stub[] = { 0x48, 0xc7, 0xc0, SYS_rt_sigreturn, 0, 0, 0, 0x0f, 0x05 };
	static uint64_t found;
	if (!found)
		found = loaded_libc_code(process, stub, sizeof stub);
	return found;
}

enum wait_result { STOPPED, ENDED, TIMED_OUT };

static enum wait_result wait_for_stop(struct tracee *tracee, struct timeout *timeout)
{
	sigset_t child;
	sigemptyset(&child);
	sigaddset(&child, SIGCHLD);
	for (;;) {
		pid_t changed = waitpid(tracee->tid, &tracee->status, __WALL | WNOHANG);
		if (changed)
			return changed > 0 && WIFSTOPPED(tracee->status) ? STOPPED : ENDED;
		if (timeout_is_over(timeout))
			return TIMED_OUT;
		if (sigtimedwait(&child, NULL, &(struct timespec){ .tv_nsec = 1000000 }) < 0 &&
		    tracee->meanwhile)
			tracee->meanwhile();
	}
}

static enum wait_result wait_briefly(struct tracee *tracee)
{
	struct timeout timeout = timeout_for(0, STOP_TIMEOUT_MS);
	return wait_for_stop(tracee, &timeout);
}

/* The signal that the thread was about to receive when it stopped, which it must still get. */
static long pending_signal(const struct tracee *tracee)
{
	bool delivery = tracee->status >> 16 == 0 && WSTOPSIG(tracee->status) != SYSCALL_STOP;
	return delivery ? WSTOPSIG(tracee->status) : 0;
}

static void let_go(const struct tracee *tracee)
{
	/* Fails only if the thread was killed meanwhile, and then it waits to be reaped. */
	if (ptrace(PTRACE_DETACH, tracee->tid, 0, pending_signal(tracee)))
		wait_briefly(&(struct tracee){ .tid = tracee->tid });
}

static enum wait_result interrupt(struct tracee *tracee)
{
	ptrace(PTRACE_INTERRUPT, tracee->tid, 0, 0);
	return wait_briefly(tracee);
}

/* If the thread was asleep in poll(), winds its registers back to just before that call. */
static bool rewind_poll(const struct process *process, struct user_regs_struct *regs,
			bool seen_in_poll)
{
	static const uint8_t poll_call[] = { 0xb8, SYS_poll, 0, 0, 0, 0x0f, 0x05 };
	uint8_t code[sizeof poll_call];
	uint64_t call = regs->orig_rax;
	/* After a stop and a continue, Linux no longer says which call it has resumed. */
	if (call == SYS_restart_syscall &&
	    (seen_in_poll || (process_read(process, regs->rip - sizeof code, code, sizeof code) &&
			      !memcmp(code, poll_call, sizeof code))))
		call = SYS_poll;
	int64_t result = (int64_t)regs->rax;
	if ((call != SYS_poll && call != SYS_ppoll) || result < FIRST_RESTART_CODE ||
	    result > LAST_RESTART_CODE)
		return false;
	regs->rip -= SYSCALL_LENGTH;
	regs->rax = call;
	regs->orig_rax = UINT64_MAX;
	return true;
}

/* Leaves tracee->tid 0 when the thread is busy just now. */
static struct error *try_thread(const struct process *process, pid_t tid, struct tracee *tracee,
				struct user_regs_struct *regs)
{
	autofree char *place = sleeping_place(process, tid);
	/* The driver has a thread in epoll_wait too, which a stop would make fail. */
	if (place && strstr(place, "epoll"))
		return NULL;
	/* A thread that would not stop last time is still traced, and cannot be seized twice. */
	if (ptrace(PTRACE_SEIZE, tid, 0, PTRACE_O_TRACESYSGOOD) &&
	    ptrace(PTRACE_INTERRUPT, tid, 0, 0)) {
		if (!process_alive(process))
			return process_gone_error(process);
		/* Some of the driver's threads live for a moment only. */
		struct proc_stat stat;
		if (!proc_stat(tid, &stat) || strchr("ZX", stat.state))
			return NULL;
		return error_new(ERR_PTRACE,
				 "cannot trace thread %d of process %d; run cudaliv doctor %d", tid,
				 process->pid, process->pid);
	}
	struct tracee candidate = { .tid = tid, .meanwhile = tracee->meanwhile };
	if (interrupt(&candidate) != STOPPED)
		return NULL;
	if (candidate.status >> 8 == (SIGTRAP | PTRACE_EVENT_STOP << 8) &&
	    !ptrace(PTRACE_GETREGS, tid, 0, regs) &&
	    !(unfinished.tid == tid && regs->rsp < unfinished.frame) &&
	    rewind_poll(process, regs, place && strstr(place, "poll")))
		*tracee = candidate;
	else
		let_go(&candidate);
	return NULL;
}

static struct error *catch_idle_thread(const struct process *process, pid_t only, double timeout_ms,
				       struct tracee *tracee, struct user_regs_struct *regs)
{
	for (struct timeout timeout = timeout_for(process->pid, timeout_ms);; sleep_ms(2)) {
		TRY(borrow_possible(process));
		autofree pid_t *threads = NULL;
		size_t count = proc_driver_threads(process->pid, &threads);
		for (size_t i = 0; i < count && !tracee->tid; i++)
			if (!only || threads[i] == only)
				TRY(try_thread(process, threads[i], tracee, regs));
		if (tracee->tid)
			return NULL;
		if (timeout_is_over(&timeout))
			return error_new(ERR_TIMEOUT,
					 "no driver thread of process %d became idle, so none "
					 "could be borrowed safely; try again",
					 process->pid);
		if (tracee->meanwhile)
			tracee->meanwhile();
	}
}

/* Gives the address of the frame, which lies below `top`, or 0. */
static uint64_t push_frame(const struct process *process, pid_t tid,
			   const struct user_regs_struct *r, uint64_t top)
{
	uint64_t address = (top - sizeof(struct frame) - 64) & ~(uint64_t)63;
	struct frame frame = {
		.return_address = find_sigreturn_stub(process),
		/* Invalid flags make sigreturn leave the alternate stack as it is. */
		.context.uc_stack.ss_flags = SS_ONSTACK | SS_DISABLE,
		.context.uc_mcontext.gregs = {
			[REG_R8] = (greg_t)r->r8, [REG_R9] = (greg_t)r->r9, [REG_R10] = (greg_t)r->r10,
			[REG_R11] = (greg_t)r->r11, [REG_R12] = (greg_t)r->r12, [REG_R13] = (greg_t)r->r13,
			[REG_R14] = (greg_t)r->r14, [REG_R15] = (greg_t)r->r15, [REG_RDI] = (greg_t)r->rdi,
			[REG_RSI] = (greg_t)r->rsi, [REG_RBP] = (greg_t)r->rbp, [REG_RBX] = (greg_t)r->rbx,
			[REG_RDX] = (greg_t)r->rdx, [REG_RAX] = (greg_t)r->rax, [REG_RCX] = (greg_t)r->rcx,
			[REG_RSP] = (greg_t)r->rsp, [REG_RIP] = (greg_t)r->rip, [REG_EFL] = (greg_t)r->eflags,
			[REG_CSGSFS] = (greg_t)(r->cs | r->ss << 48),
		},
	};
	frame.context.uc_mcontext.fpregs =
		(void *)(uintptr_t)(address + offsetof(struct frame, fpu));
	if (!frame.return_address || ptrace(PTRACE_GETFPREGS, tid, 0, &frame.fpu) ||
	    ptrace(PTRACE_GETSIGMASK, tid, sizeof(uint64_t), &frame.context.uc_sigmask))
		return 0;
	/* No extended state follows: a function call, as poll() is, keeps no wider registers. */
	memset(frame.fpu.padding, 0, sizeof frame.fpu.padding);
	/* A function expects its return address 8 bytes off a 16-byte boundary. */
	size_t legacy = offsetof(struct frame, fpu);
	if (!process_write(process, address - 8, &frame, legacy) ||
	    !process_write(process, address + legacy, &frame.fpu, sizeof frame.fpu))
		return 0;
	return address - 8;
}

static bool is_crash(long signal)
{
	return signal == SIGSEGV || signal == SIGBUS || signal == SIGILL || signal == SIGFPE;
}

static struct error *run_to_sigreturn(const struct process *process, const struct remote_call *call,
				      struct tracee *tracee, uint64_t frame,
				      const struct user_regs_struct *home, double timeout_ms)
{
	for (struct timeout timeout = timeout_for(process->pid, timeout_ms);;) {
		struct user_regs_struct regs;
		ptrace(PTRACE_SYSCALL, tracee->tid, 0, pending_signal(tracee));
		enum wait_result result = wait_for_stop(tracee, &timeout);
		if (result == ENDED)
			return process_gone_error(process);
		if (result == TIMED_OUT) {
			unfinished.tid = tracee->tid;
			unfinished.frame = frame;
			if (interrupt(tracee) == STOPPED)
				let_go(tracee);
			return error_new(
				ERR_TIMEOUT,
				"a call into the driver of process %d has not returned; its thread "
				"goes on by itself once it does, so try again later",
				process->pid);
		}
		if (is_crash(pending_signal(tracee))) {
			ptrace(PTRACE_SETREGS, tracee->tid, 0, home);
			ptrace(PTRACE_DETACH, tracee->tid, 0, 0);
			return error_new(ERR_DRIVER,
					 "the driver of process %d crashed in a debugger call, and "
					 "its thread was put back; run cudaliv doctor --self-test",
					 process->pid);
		}
		if (WSTOPSIG(tracee->status) != SYSCALL_STOP ||
		    ptrace(PTRACE_GETREGS, tracee->tid, 0, &regs))
			continue;
		if (regs.orig_rax == SYS_rt_sigreturn && regs.rsp == frame + 8)
			return NULL;
		if (call->system_result)
			*call->system_result = (int64_t)regs.rax;
		/* On entry to a system call, rax holds -ENOSYS. */
		if (call->on_protect && regs.orig_rax == SYS_mprotect && regs.rdx == PROT_READ &&
		    (int64_t)regs.rax == -ENOSYS)
			call->on_protect(process, regs.rdi + regs.rsi - 1);
	}
}

static void pass_arguments(const struct remote_call *call, uint64_t block,
			   struct user_regs_struct *regs)
{
	unsigned long long *places[] = { &regs->rdi, &regs->rsi, &regs->rdx,
					 &regs->rcx, &regs->r8,	 &regs->r9 };
	for (size_t i = 0; i < ARRAY_SIZE(places); i++)
		*places[i] = call->arguments[i] + (call->into_block >> i & 1 ? block : 0);
	regs->rip = call->function;
	regs->rax = 0;
}

struct error *borrow_call(const struct process *process, const struct remote_call *call,
			  double timeout_ms, void (*meanwhile)(void), pid_t *entered)
{
	struct tracee tracee = { .meanwhile = meanwhile };
	struct user_regs_struct home = { 0 };
	*entered = 0;
	TRY(catch_idle_thread(process, call->thread, timeout_ms, &tracee, &home));

	struct user_regs_struct regs = home;
	uint64_t block = (home.rsp - RED_ZONE - call->block_size) & ~(uint64_t)63;
	regs.rsp = push_frame(process, tracee.tid, &home, block);
	pass_arguments(call, block, &regs);
	if (!call->function || !regs.rsp ||
	    (call->block && !process_write(process, block, call->block, call->block_size)) ||
	    ptrace(PTRACE_SETREGS, tracee.tid, 0, &regs)) {
		let_go(&tracee);
		return error_new(
			ERR_PTRACE,
			"cannot prepare a call in process %d; check that it runs with glibc",
			process->pid);
	}
	*entered = tracee.tid;
	TRY(run_to_sigreturn(process, call, &tracee, regs.rsp, &home, timeout_ms));
	bool copied = !call->block || process_read(process, block, call->block, call->block_size);
	let_go(&tracee);
	return copied ? NULL : process_gone_error(process);
}
