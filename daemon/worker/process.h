/* A handle on the target that cannot come to mean another process. */
#pragma once

#include <sys/types.h>

#include "base/error.h"

struct process {
	pid_t pid;
	int pidfd;  /* readable once the process has ended; -1 before Linux 5.3 */
	int memory; /* bound to one address space: an exit or an exec ends it */
	uint64_t libcuda;
	/*
	 * /proc/PID/maps as of process_open(). Reading it takes milliseconds, and glibc and the
	 * driver never move.
	 */
	char *maps;
};

/* Fails if the pid now belongs to a process with another start time. */
struct error *process_open(struct process *process, pid_t pid, uint64_t start_time);

/* Returns false once the process has exited or called exec. */
bool process_alive(const struct process *process);
struct error *process_gone_error(const struct process *process);

bool process_read(const struct process *process, uint64_t address, void *buffer, size_t size);
bool process_write(const struct process *process, uint64_t address, const void *data, size_t size);

/* These two access libcuda's 32-bit debugger variables. An unreadable variable counts as 0. */
uint32_t process_get(const struct process *process, const char *variable);
bool process_put(const struct process *process, const char *variable, uint32_t value);
uint64_t process_symbol(const struct process *process, const char *name);
