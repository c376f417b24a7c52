/*
 * Records are appended, one line each, and never synced: a crash of the machine ends the patched
 * process too. A line without its newline was cut short, before the change that it announces.
 */
#include "engine/journal.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <signal.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/file.h"
#include "base/procfs.h"

#define MAGIC "cudalive-journal"
enum { VERSION = 1, SHRINK_ABOVE = 64 * 1024 };

struct journal {
	char *path;
	int fd;
	off_t size;
};

/* Home folders are shared between machines and containers, where the same pids recur. */
static char *name_prefix(void)
{
	CLEANUP(bytes_free) struct bytes boot = { 0 };
	struct stat space = { 0 };
	free(file_read("/proc/sys/kernel/random/boot_id", 64, &boot));
	stat("/proc/self/ns/pid", &space);
	return xasprintf("%s.%ju.", boot.data ? trim((char *)boot.data) : "boot",
			 (uintmax_t)space.st_ino);
}

static bool take_number(char **line, uint64_t most, uint64_t *ret)
{
	const char *word = strsep(line, " ");
	return word && number_parse(word, ret) && *ret <= most;
}

static bool take_bytes(char **line, struct bytes *ret)
{
	const char *word = strsep(line, " ");
	autofree struct error *err = hex_parse(word ? word : "", ret);
	return !err;
}

static bool take_range(char **line, struct range *range)
{
	CLEANUP(bytes_free) struct bytes name = { 0 };
	CLEANUP(bytes_free) struct bytes digest = { 0 };
	CLEANUP(bytes_free) struct bytes before = { 0 };
	CLEANUP(bytes_free) struct bytes after = { 0 };
	struct site *site = &range->site;
	uint64_t device;
	if (!take_bytes(line, &name) || !take_number(line, UINT32_MAX, &device) ||
	    !take_number(line, UINT64_MAX, &site->module_id) ||
	    !take_number(line, UINT64_MAX, &site->address) ||
	    !take_number(line, UINT32_MAX, &site->size) || !take_bytes(line, &digest) ||
	    !take_number(line, site->size, &range->offset) || !take_bytes(line, &before) ||
	    !take_bytes(line, &after))
		return false;
	if (digest.size != sizeof site->digest || before.size != after.size ||
	    after.size > site->size - range->offset ||
	    (range->offset | after.size) % INSTRUCTION_SIZE)
		return false;
	site->name = xstrndup((char *)name.data, name.size);
	site->device = (uint32_t)device;
	memcpy(&site->digest, digest.data, digest.size);
	range->size = after.size;
	range->before = TAKE(before.data);
	range->after = TAKE(after.data);
	if (!*line || !starts_with(*line, "annex "))
		return true;
	strsep(line, " ");
	return take_number(line, UINT64_MAX, &range->annex.address) &&
	       take_bytes(line, &range->annex.content);
}

static bool take_arena(char *line, uint32_t device, struct patch_list *patches)
{
	struct arena *arena = APPEND(patches->arenas, patches->arena_count);
	arena->device = device;
	return take_number(&line, INT64_MAX, &arena->address) &&
	       take_number(&line, UINT32_MAX, &arena->size) &&
	       take_number(&line, UINT64_MAX, &arena->token);
}

static bool take_patch(char *line, uint32_t id, struct patch_list *patches)
{
	uint64_t time;
	if (id <= patches->last_id || !take_number(&line, INT64_MAX, &time) || !line)
		return false;
	struct patch *patch = APPEND(patches->items, patches->count);
	*patch = (struct patch){ .id = id, .state = PATCH_APPLYING, .time = (int64_t)time };
	patches->last_id = id;
	while (line)
		if (!take_range(&line, APPEND(patch->ranges, patch->range_count)))
			return false;
	return true;
}

static bool take_record(char *line, struct patch_list *patches)
{
	const char *kind = strsep(&line, " ");
	uint64_t id, index;
	if (!take_number(&line, UINT32_MAX - 1, &id))
		return false;
	if (strcmp(kind, "patch") == 0)
		return take_patch(line, (uint32_t)id, patches);
	if (strcmp(kind, "arena") == 0)
		return take_arena(line, (uint32_t)id, patches);
	if (strcmp(kind, "last") == 0) {
		patches->last_id = MAX(patches->last_id, (uint32_t)id);
		return true;
	}
	struct patch *patch = patch_list_find(patches, id);
	if (patch && strcmp(kind, "gone") == 0 &&
	    take_number(&line, patch->range_count - 1, &index))
		return patch->ranges[index].gone = true;
	for (enum patch_state state = 0; patch && state <= PATCH_REMOVED; state++) {
		if (strcmp(kind, patch_state_name(state)) == 0) {
			patch->state = state;
			return true;
		}
	}
	return false;
}

struct error *journal_parse(char *text, struct patch_list *patches)
{
	uint64_t version;
	size_t number = 1;
	for (char *line; (line = strsep(&text, "\n")) && text; number++) {
		if (number > 1 && take_record(line, patches))
			continue;
		if (number > 1 || !starts_with(line, MAGIC " ") ||
		    !number_parse(line + strlen(MAGIC " "), &version))
			return error_new(ERR_BAD_FORMAT,
					 "line %zu is damaged; move the file away to attach "
					 "without its patches",
					 number);
		if (version != VERSION)
			return error_new(ERR_BAD_FORMAT,
					 "it has version %" PRIu64
					 " and this cudalive reads version %d; use the release "
					 "that wrote it",
					 version, VERSION);
	}
	patch_list_sweep(patches);
	return NULL;
}

static struct error *load(const char *path, struct patch_list *patches, off_t *whole_lines)
{
	CLEANUP(bytes_free) struct bytes text = { 0 };
	TRY(file_read(path, SIZE_MAX, &text));
	const uint8_t *last = memrchr(text.data, '\n', text.size);
	*whole_lines = last ? last + 1 - text.data : 0;
	return error_prefix(journal_parse((char *)text.data, patches),
			    "cannot use the journal %s: ", path);
}

static struct error *append(struct journal *journal, char *line)
{
	autofree char *owned = line;
	size_t length = strlen(owned);
	if (!journal)
		return NULL;
	if (pwrite(journal->fd, owned, length, journal->size) == (ssize_t)length) {
		journal->size += (off_t)length;
		return NULL;
	}
	/* What did get written has no newline, and the next record overwrites it. */
	return error_new(ERR_FILE,
			 "cannot write the journal %s, so nothing was changed; free some space, or "
			 "start cudalived with another XDG_STATE_HOME",
			 journal->path);
}

struct error *journal_open(pid_t pid, uint64_t start_time, struct patch_list *patches,
			   struct journal **ret)
{
	autofree char *folder = folder_of_state();
	autofree char *prefix = name_prefix();
	TRY(folder_make_private(folder));
	autofree char *path =
		xasprintf("%s/%s%d.%" PRIu64 ".journal", folder, prefix, pid, start_time);
	autoclose int fd = open(path, O_WRONLY | O_CREAT | O_CLOEXEC | O_NOFOLLOW, 0600);
	if (fd < 0)
		return error_new(ERR_FILE,
				 "cannot open the journal %s: %s; start cudalived with another "
				 "XDG_STATE_HOME",
				 path, strerror(errno));
	struct journal journal = { path, fd, 0 };
	TRY(load(path, patches, &journal.size));
	if (!journal.size)
		TRY(append(&journal, xasprintf(MAGIC " %d\n", VERSION)));
	journal.path = TAKE(path);
	journal.fd = take_fd(&fd);
	*ret = xmemdup(&journal, sizeof journal);
	return NULL;
}

void journal_close(struct journal *journal, const struct patch_list *patches)
{
	if (!journal)
		return;
	if (!patch_list_in_place(patches) && !patches->arena_count)
		unlink(journal->path);
	close(journal->fd);
	free(journal->path);
	free(journal);
}

struct error *journal_add(struct journal *journal, const struct patch *patch)
{
	char *line = xasprintf("patch %u %" PRId64, patch->id, patch->time);
	for (const struct range *range = patch->ranges; range < patch->ranges + patch->range_count;
	     range++) {
		const struct site *site = &range->site;
		/* With its NUL, so that an empty name is a word too. */
		autofree char *name = hex_format(site->name, strlen(site->name) + 1);
		autofree char *digest = hex_format(&site->digest, sizeof site->digest);
		autofree char *before = hex_format(range->before, range->size);
		autofree char *after = hex_format(range->after, range->size);
		append_text(&line,
			    " %s %u %#" PRIx64 " %#" PRIx64 " %" PRIu64 " %s %" PRIu64 " %s %s",
			    name, site->device, site->module_id, site->address, site->size, digest,
			    range->offset, before, after);
		if (range->annex.content.size) {
			autofree char *content =
				hex_format(range->annex.content.data, range->annex.content.size);
			append_text(&line, " annex %#" PRIx64 " %s", range->annex.address, content);
		}
	}
	append_text(&line, "\n");
	return append(journal, line);
}

struct error *journal_add_arena(struct journal *journal, const struct arena *arena)
{
	return append(journal, xasprintf("arena %u %#" PRIx64 " %" PRIu64 " %#" PRIx64 "\n",
					 arena->device, arena->address, arena->size, arena->token));
}

struct error *journal_set_state(struct journal *journal, const struct patch *patch)
{
	return append(journal, xasprintf("%s %u\n", patch_state_name(patch->state), patch->id));
}

struct error *journal_set_gone(struct journal *journal, const struct patch *patch, size_t range)
{
	return append(journal, xasprintf("gone %u %zu\n", patch->id, range));
}

void journal_shrink(struct journal *journal, const struct patch_list *patches)
{
	if (!journal || patches->count || journal->size < SHRINK_ABOVE)
		return;
	autofree char *header = xasprintf(MAGIC " %d\n", VERSION);
	if (ftruncate(journal->fd, (off_t)strlen(header)))
		return;
	journal->size = (off_t)strlen(header);
	free(append(journal, xasprintf("last %u\n", patches->last_id)));
	for (size_t i = 0; i < patches->arena_count; i++)
		free(journal_add_arena(journal, &patches->arenas[i]));
}

size_t journal_list_processes(pid_t **ret)
{
	autofree char *folder = folder_of_state();
	autofree char *prefix = name_prefix();
	size_t count = 0;
	*ret = NULL;
	DIR *entries = opendir(folder);
	for (struct dirent *entry; entries && (entry = readdir(entries));) {
		if (!starts_with(entry->d_name, prefix))
			continue;
		char *end;
		pid_t pid = (pid_t)strtol(entry->d_name + strlen(prefix), &end, 10);
		uint64_t start_time = strtoull(end + (*end == '.'), &end, 10);
		if (strcmp(end, ".journal") != 0)
			continue;
		autofree char *path = xasprintf("%s/%s", folder, entry->d_name);
		CLEANUP(patch_list_free) struct patch_list patches = { 0 };
		struct proc_stat stat;
		off_t size;
		bool seen = proc_stat(pid, &stat);
		if (!seen || stat.start_time != start_time) {
			/* An unreadable /proc entry alone is no proof that the process is dead. */
			if (seen || (kill(pid, 0) && errno == ESRCH))
				unlink(path);
			continue;
		}
		autofree struct error *damaged = load(path, &patches, &size);
		if (damaged || patch_list_in_place(&patches))
			*APPEND(*ret, count) = pid;
	}
	if (entries)
		closedir(entries);
	return count;
}
