/* Running a function in the target on a borrowed thread. */
#pragma once

#include "worker/process.h"

/* Whether the process has a thread that could be borrowed. */
struct error *borrow_possible(const struct process *process);

/* Waits a short while for the threads that the driver starts in a detach to end. */
void borrow_await_rest(const struct process *process);

struct remote_call {
	uint64_t function;
	uint64_t arguments[6];
	pid_t thread; /* 0 for any */
	/* Copied to the thread's stack before the call and back after it. May be NULL. */
	void *block;
	size_t block_size;
	unsigned
		into_block; /* a mask of the arguments that are offsets in it, passed as pointers */
	/*
	 * Runs before the thread makes memory read-only, and gets its last address. The loader does
	 * so with a new library's data, after the relocations and before the constructors. May be
	 * NULL.
	 */
	void (*on_protect)(const struct process *process, uint64_t address);
	int64_t *system_result; /* gets the result of the last system call that it makes; may be
				   NULL */
};

/*
 * Makes the call, whose return value is lost, and lets the thread go: the debugger API may wait for
 * it. *entered is the thread that has entered the function, or 0; after an error it may still be in
 * there. meanwhile(), if given, runs about once a millisecond while waiting. SIGCHLD must be
 * blocked in every thread.
 */
struct error *borrow_call(const struct process *process, const struct remote_call *call,
			  double timeout_ms, void (*meanwhile)(void), pid_t *entered);
