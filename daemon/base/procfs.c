#include "base/procfs.h"

#include <dirent.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/file.h"

static struct bytes read_entry(pid_t pid, const char *name)
{
	autofree char *path = xasprintf("/proc/%d/%s", pid, name);
	struct bytes content = { 0 };
	free(file_read(path, SIZE_MAX, &content));
	return content;
}

char *proc_read(pid_t pid, const char *name)
{
	return (char *)read_entry(pid, name).data;
}

char *proc_command_line(pid_t pid)
{
	struct bytes line = read_entry(pid, "cmdline");
	while (line.size && !line.data[line.size - 1])
		line.size--;
	for (size_t i = 0; i < line.size; i++)
		if (!line.data[i])
			line.data[i] = ' ';
	return (char *)line.data;
}

char *proc_environment(pid_t pid, const char *variable)
{
	CLEANUP(bytes_free) struct bytes all = read_entry(pid, "environ");
	size_t length = strlen(variable);
	for (size_t at = 0; at < all.size;) {
		const char *entry = (char *)all.data + at;
		if (starts_with(entry, variable) && entry[length] == '=' && entry[length + 1])
			return xstrdup(entry + length + 1);
		at += strlen(entry) + 1;
	}
	return NULL;
}

char *proc_status(pid_t pid, const char *key)
{
	autofree char *status = proc_read(pid, "status");
	autofree char *label = xasprintf("\n%s:", key);
	const char *value = status ? strstr(status, label) : NULL;
	if (!value)
		return NULL;
	value += strlen(label);
	value += strspn(value, " \t");
	return xstrndup(value, strcspn(value, "\n"));
}

bool proc_is_ours(pid_t pid)
{
	autofree char *owner = proc_status(pid, "Uid");
	return owner && strtoul(owner, NULL, 10) == geteuid();
}

bool proc_stat(pid_t pid, struct proc_stat *ret)
{
	enum { STATE = 3, PARENT = 4, THREADS = 20, START_TIME = 22 };
	autofree char *text = proc_read(pid, "stat");
	char *rest = text ? strrchr(text, ')') : NULL;
	const char *fields[START_TIME + 1];
	for (int i = STATE - 1; i <= START_TIME; i++)
		if (!(fields[i] = strsep(&rest, " ")))
			return false;
	ret->state = *fields[STATE];
	ret->parent = (pid_t)strtol(fields[PARENT], NULL, 10);
	ret->start_time = strtoull(fields[START_TIME], NULL, 10);
	return !strchr("ZX", ret->state) || strtol(fields[THREADS], NULL, 10) > 1;
}

size_t proc_list(const char *folder, pid_t **ret)
{
	size_t count = 0;
	*ret = NULL;
	DIR *entries = opendir(folder);
	if (!entries)
		return 0;
	uint64_t number;
	for (struct dirent *entry; (entry = readdir(entries));)
		if (number_parse(entry->d_name, &number))
			*APPEND(*ret, count) = (pid_t)number;
	closedir(entries);
	return count;
}

bool proc_next_mapping(char **cursor, struct mapping *ret)
{
	char *line = strsep(cursor, "\n");
	const char *fields[5];
	for (size_t i = 0; i < ARRAY_SIZE(fields); i++)
		if (!(fields[i] = strsep(&line, " ")))
			return false;
	char *dash;
	ret->start = strtoull(fields[0], &dash, 16);
	ret->end = strtoull(dash + (*dash == '-'), NULL, 16);
	ret->executable = strchr(fields[1], 'x');
	ret->offset = strtoull(fields[2], NULL, 16);
	ret->path = line ? line + strspn(line, " ") : "";
	return true;
}

bool maps_find_library(const char *maps, const char *prefix, uint64_t *base, char **path)
{
	autofree char *copy = maps ? xstrdup(maps) : NULL;
	struct mapping mapping;
	for (char *cursor = copy; proc_next_mapping(&cursor, &mapping);) {
		const char *slash = strrchr(mapping.path, '/');
		if (mapping.offset || !slash || !starts_with(slash + 1, prefix))
			continue;
		if (base)
			*base = mapping.start;
		if (path)
			*path = xstrdup(mapping.path);
		return true;
	}
	return false;
}

char *maps_code_at(const char *maps, uint64_t address)
{
	autofree char *copy = maps ? xstrdup(maps) : NULL;
	struct mapping mapping;
	for (char *cursor = copy; proc_next_mapping(&cursor, &mapping);)
		if (address >= mapping.start && address < mapping.end && mapping.executable)
			return xstrdup(mapping.path);
	return NULL;
}

bool proc_find_library(pid_t pid, const char *prefix, uint64_t *base, char **path)
{
	autofree char *maps = proc_read(pid, "maps");
	return maps_find_library(maps, prefix, base, path);
}

char *proc_code_at(pid_t pid, uint64_t address)
{
	autofree char *maps = proc_read(pid, "maps");
	return maps_code_at(maps, address);
}

/* The headers of glibc 2.28 are older than this call. */
#ifndef SYS_pidfd_open
#define SYS_pidfd_open 434
#endif

int proc_open_pidfd(pid_t pid)
{
	return (int)syscall(SYS_pidfd_open, pid, 0);
}

/* A service thread of libcuda is named "cuda" and eleven hex digits. */
static bool is_service(const char *name)
{
	return starts_with(name, "cuda") && strspn(name + 4, "0123456789abcdef") == 11;
}

static bool is_event_handler(const char *name)
{
	return starts_with(name, "cuda-EvtHandlr");
}

static bool has_state(const char *stat, char state)
{
	const char *name_end = strrchr(stat, ')');
	return name_end && name_end[1] == ' ' && name_end[2] == state;
}

static bool is_runnable(const char *stat)
{
	return has_state(stat, 'R');
}

static bool is_blocked(const char *stat)
{
	return has_state(stat, 'D');
}

/* Picks threads by the text of one of their files. */
static size_t list_threads(pid_t pid, const char *file, bool (*wanted)(const char *text),
			   pid_t **ret)
{
	autofree char *folder = xasprintf("/proc/%d/task", pid);
	size_t all = proc_list(folder, ret), count = 0;
	for (size_t i = 0; i < all; i++) {
		autofree char *entry = xasprintf("task/%d/%s", (*ret)[i], file);
		autofree char *text = proc_read(pid, entry);
		if (text && wanted(text))
			(*ret)[count++] = (*ret)[i];
	}
	return count;
}

size_t proc_driver_threads(pid_t pid, pid_t **ret)
{
	return list_threads(pid, "comm", is_service, ret);
}

size_t proc_event_threads(pid_t pid, pid_t **ret)
{
	return list_threads(pid, "comm", is_event_handler, ret);
}

size_t proc_runnable_threads(pid_t pid, pid_t **ret)
{
	return list_threads(pid, "stat", is_runnable, ret);
}

bool proc_has_blocked_thread(pid_t pid)
{
	autofree pid_t *threads = NULL;
	return list_threads(pid, "stat", is_blocked, &threads);
}
