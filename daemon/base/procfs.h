/* What /proc tells of a process. Strings are the caller's to free, and NULL when unreadable. */
#pragma once

#include <sys/types.h>

#include "base/text.h"

struct proc_stat {
	char state;
	pid_t parent;
	uint64_t start_time; /* with the pid, names one process for as long as the machine is up */
};

struct mapping {
	uint64_t start, end, offset;
	bool executable;
	const char *path;
};

char *proc_read(pid_t pid, const char *name);
char *proc_command_line(pid_t pid);
char *proc_environment(pid_t pid, const char *variable);

/* The value of a "Key:" line in the status file. */
char *proc_status(pid_t pid, const char *key);

/* Whether the process belongs to the user that this one runs as. */
bool proc_is_ours(pid_t pid);

/* Reads /proc/PID/stat. False when there is no such process, or only its zombie. */
bool proc_stat(pid_t pid, struct proc_stat *ret);

/* The numeric entries of a folder, such as /proc or a task folder. */
size_t proc_list(const char *folder, pid_t **ret);

/* Steps through the text of a maps file, which it cuts up. */
bool proc_next_mapping(char **cursor, struct mapping *ret);

/* The first mapping of the file whose name, without its folder, starts with prefix. */
bool proc_find_library(pid_t pid, const char *prefix, uint64_t *base, char **path);

/* The file whose code lies at that address. */
char *proc_code_at(pid_t pid, uint64_t address);

/* Like proc_find_library() and proc_code_at(), on the text of a maps file, which may be NULL. */
bool maps_find_library(const char *maps, const char *prefix, uint64_t *base, char **path);
char *maps_code_at(const char *maps, uint64_t address);

int proc_open_pidfd(pid_t pid);

/* The service threads that libcuda starts when it is initialised. */
size_t proc_driver_threads(pid_t pid, pid_t **ret);

/* The event handler threads that libcuda starts with a context. */
size_t proc_event_threads(pid_t pid, pid_t **ret);

/* The threads that are running or waiting for a CPU. */
size_t proc_runnable_threads(pid_t pid, pid_t **ret);

/*
 * Whether any thread is in uninterruptible sleep, as when it waits for a lock of the kernel driver.
 */
bool proc_has_blocked_thread(pid_t pid);
