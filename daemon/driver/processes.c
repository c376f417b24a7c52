#include "driver/processes.h"

#include "base/procfs.h"

static bool has_name(pid_t pid, const char *name)
{
	autofree char *own = proc_read(pid, "comm");
	return own && strcmp(trim(own), name) == 0;
}

struct process_list processes_find(void)
{
	struct process_list list = { 0 };
	autofree pid_t *pids = NULL;
	size_t count = proc_list("/proc", &pids);
	for (size_t i = 0; i < count; i++) {
		if (!proc_find_library(pids[i], "libcuda.so", NULL, NULL) ||
		    has_name(pids[i], "cudalive-worker") || has_name(pids[i], "cudalive-gpu"))
			continue;
		char *command = proc_command_line(pids[i]);
		if (command)
			*APPEND(list.items, list.count) = (struct cuda_process){ pids[i], command };
	}
	return list;
}

void processes_free(struct process_list *list)
{
	for (size_t i = 0; i < list->count; i++)
		free(list->items[i].command);
	free(list->items);
}

/* A forked data loader has the library and the command line, but no CUDA of its own. */
static bool initialised(pid_t pid)
{
	autofree pid_t *threads = NULL;
	return proc_driver_threads(pid, &threads) > 0;
}

struct error *processes_match(const char *text, pid_t *ret)
{
	CLEANUP(processes_free) struct process_list list = processes_find();
	autofree char *candidates = NULL;
	size_t count = 0;
	int best = 1;
	for (const struct cuda_process *process = list.items; process < list.items + list.count;
	     process++) {
		int rank = has_name(process->pid, text)		? 2
			   : strcasestr(process->command, text) ? 1
								: 0;
		rank += rank && initialised(process->pid) ? 2 : 0;
		if (rank < best)
			continue;
		if (rank > best) {
			free(TAKE(candidates));
			count = 0;
		}
		best = rank;
		count++;
		*ret = process->pid;
		autofree char *command = printable(process->command, false);
		append_text(&candidates, "\n  %d  %.200s", process->pid, command);
	}
	if (!count)
		return error_new(ERR_NO_PROCESS,
				 "no CUDA process matches '%s'; cudaliv ps lists them", text);
	if (count > 1)
		return error_new(ERR_AMBIGUOUS,
				 "%zu CUDA processes match '%s'; give the pid of one:%s", count,
				 text, candidates);
	return NULL;
}
