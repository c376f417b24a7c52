/* Finding the CUDA processes on this machine. */
#pragma once

#include <sys/types.h>

#include "base/error.h"

struct cuda_process {
	pid_t pid;
	char *command;
};

struct process_list {
	struct cuda_process *items;
	size_t count;
};

/*
 * Lists the processes that have loaded libcuda and that this user may see, except cudalive's own.
 */
struct process_list processes_find(void);
void processes_free(struct process_list *list);

/* Finds the CUDA process whose name is `text`, or else whose command line contains `text`. */
struct error *processes_match(const char *text, pid_t *ret);

/*
 * Lists every process that matches as in processes_match(). With a NULL `text`, lists all of this
 * user's processes that have a CUDA context.
 */
struct error *processes_match_all(const char *text, pid_t **ret, size_t *count);
