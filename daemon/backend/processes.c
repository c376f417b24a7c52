#include "backend/processes.h"

#include <unistd.h>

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
		    has_name(pids[i], "cudalive-worker") || has_name(pids[i], "cudalive-gpu") ||
		    has_name(pids[i], "cudalive-sandbo") || has_name(pids[i], "cudalived"))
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

static bool has_context(pid_t pid)
{
	autofree pid_t *threads = NULL;
	return proc_event_threads(pid, &threads) > 0;
}

/*
 * Prefers processes with a context, since a launcher may have initialised CUDA only to count the
 * GPUs. An exact name only breaks ties.
 */
static struct error *keep_matching(struct process_list *list, const char *text)
{
	size_t kept = 0;
	int best = 1;
	for (size_t i = 0; i < list->count; i++) {
		struct cuda_process process = list->items[i];
		int rank =
			has_name(process.pid, text) ? 2 : strcasestr(process.command, text) != NULL;
		rank += !rank ? 0 : has_context(process.pid) ? 4 : initialised(process.pid) ? 2 : 0;
		while (rank > best && kept)
			free(list->items[--kept].command);
		best = MAX(best, rank);
		if (rank == best)
			list->items[kept++] = process;
		else
			free(process.command);
	}
	list->count = kept;
	return kept ? NULL
		    : error_new(ERR_NO_PROCESS,
				"no CUDA process matches '%s'; cudaliv ps lists them", text);
}

struct error *processes_match(const char *text, pid_t *ret)
{
	CLEANUP(processes_free) struct process_list list = processes_find();
	autofree char *candidates = NULL;
	TRY(keep_matching(&list, text));
	for (size_t i = 0; i < list.count; i++) {
		autofree char *command = printable(list.items[i].command, false);
		append_text(&candidates, "\n  %d  %.200s", *ret = list.items[i].pid, command);
	}
	if (list.count > 1)
		return error_new(ERR_AMBIGUOUS,
				 "%zu CUDA processes match '%s'; give the pid of one:%s",
				 list.count, text, candidates);
	return NULL;
}

static bool is_own_users(pid_t pid)
{
	autofree char *owner = proc_status(pid, "Uid");
	return owner && strtoul(owner, NULL, 10) == getuid();
}

struct error *processes_match_all(const char *text, pid_t **ret, size_t *count)
{
	CLEANUP(processes_free) struct process_list list = processes_find();
	if (text && !*text)
		return error_new(ERR_INVALID_PARAMS, "--match is empty; give a name, or use --all");
	if (text)
		TRY(keep_matching(&list, text));
	for (size_t i = 0; i < list.count; i++)
		if (text || (has_context(list.items[i].pid) && is_own_users(list.items[i].pid)))
			*APPEND(*ret, *count) = list.items[i].pid;
	return *count ? NULL
		      : error_new(
				ERR_NO_PROCESS,
				"this user has no CUDA process; cudaliv ps lists those of others");
}
