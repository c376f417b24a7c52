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
	unsigned into_block; /* a mask of the arguments that are offsets into `block` */
	/*
	 * Runs before the thread makes memory read-only, and gets the last address of that memory.
	 * The loader protects a new library's data in this way, after the relocations and before
	 * the constructors. May be NULL.
	 */
	void (*on_protect)(const struct process *process, uint64_t address);
	/* Receives the result of the last system call that the function makes. May be NULL. */
	int64_t *system_result;
};

/*
 * Makes the call, whose return value is lost, and lets the thread go: the debugger API may wait for
 * that thread. *entered is the thread that has entered the function, or 0; after an error the
 * thread may still be in the function. meanwhile(), if given, runs about once a millisecond while
 * waiting. SIGCHLD must be blocked in every thread.
 */
struct error *borrow_call(const struct process *process, const struct remote_call *call,
			  double timeout_ms, void (*meanwhile)(void), pid_t *entered);
