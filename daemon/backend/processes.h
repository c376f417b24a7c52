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

/* Those that have loaded libcuda, as far as this user may see, without cudalive's own. */
struct process_list processes_find(void);
void processes_free(struct process_list *list);

/* The one whose name is `text`, or else the one whose command line contains it. */
struct error *processes_match(const char *text, pid_t *ret);

/* All that match in that way. With no text, all of this user that have a CUDA context. */
struct error *processes_match_all(const char *text, pid_t **ret, size_t *count);
