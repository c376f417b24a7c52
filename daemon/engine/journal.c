/*
 * Records are appended, and never synced: a crash of the machine ends the patched process too. A
 * line without its newline was cut short, so the change that it announces was never made.
 */
#include "engine/journal.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <signal.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/file.h"
#include "base/procfs.h"
#include "engine/records.h"
#include "engine/wait_records.h"

enum { SHRINK_ABOVE = 64 * 1024, LOOK_EVERY_MS = 1000 };

struct journal {
	char *path;
	int fd;
	off_t size, shrunk_to;
	bool torn;	/* the file may have stray bytes after `size` */
	bool behind;	/* the file lacks a record, or has been deleted */
	double look_at; /* when to check next whether the file was deleted */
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

/* A write that is cut short leaves the start of a record, and never a NUL. */
static bool is_damaged(const struct bytes *text, off_t whole_lines)
{
	autofree char *first = record_of_version();
	return memchr(text->data, 0, text->size) ||
	       (!whole_lines &&
		strncmp(first, (char *)text->data, MIN(text->size, strcspn(first, " "))) != 0);
}

static struct error *load(const char *path, struct patch_list *patches, off_t *whole_lines)
{
	CLEANUP(bytes_free) struct bytes text = { 0 };
	TRY(file_read(path, SIZE_MAX, &text));
	const uint8_t *last = memrchr(text.data, '\n', text.size);
	*whole_lines = last ? last + 1 - text.data : 0;
	struct error *err =
		is_damaged(&text, *whole_lines)
			? error_new(ERR_BAD_FORMAT,
				    "it is damaged; move the file away to attach without its "
				    "patches, and cudaliv diff then shows what they changed")
			: records_parse((char *)text.data, patches);
	return error_prefix(err, "cannot use the journal %s: ", path);
}

static struct error *cannot_write(const struct journal *journal)
{
	return error_new(ERR_FILE,
			 "cannot write the journal %s, so nothing was changed; free some space, or "
			 "start cudalived with another XDG_STATE_HOME",
			 journal->path);
}

static struct error *append(struct journal *journal, char *line)
{
	autofree char *owned = line;
	size_t length = strlen(owned);
	if (!journal)
		return NULL;
	/* Truncate the remains of a failed write, since a shorter record would not cover them. */
	if (journal->torn)
		journal->torn = ftruncate(journal->fd, journal->size) != 0;
	if (!journal->torn &&
	    pwrite(journal->fd, owned, length, journal->size) == (ssize_t)length) {
		journal->size += (off_t)length;
		return NULL;
	}
	journal->torn = ftruncate(journal->fd, journal->size) != 0;
	return cannot_write(journal);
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
	struct journal journal = { path, fd, .torn = true };
	TRY(load(path, patches, &journal.size));
	if (!journal.size)
		TRY(append(&journal, record_of_version()));
	journal.path = TAKE(path);
	journal.fd = take_fd(&fd);
	*ret = xmemdup(&journal, sizeof journal);
	return NULL;
}

void journal_close(struct journal *journal, const struct patch_list *patches)
{
	if (!journal)
		return;
	journal->look_at = 0;
	if (!patch_list_in_place(patches) && !patches->arena_count)
		unlink(journal->path);
	else
		journal_maintain(journal, patches);
	close(journal->fd);
	free(journal->path);
	free(journal);
}

struct error *journal_add(struct journal *journal, const struct patch_list *patches,
			  const struct patch *patch)
{
	if (!journal)
		return NULL;
	/* The patch may lie in an arena whose record is missing. */
	if (journal->behind)
		journal_maintain(journal, patches);
	return journal->behind ? cannot_write(journal) : append(journal, record_of_patch(patch));
}

static void note(struct journal *journal, char *line)
{
	autofree struct error *err = append(journal, line);
	if (err)
		journal->behind = true;
}

void journal_add_arena(struct journal *journal, const struct arena *arena)
{
	note(journal,
	     xasprintf("arena %u %#" PRIx64 " %" PRIu64 " %#" PRIx64 "%s\n", arena->device,
		       arena->address, arena->size, arena->token, arena->host ? " host" : ""));
}

void journal_set_state(struct journal *journal, const struct patch *patch)
{
	note(journal, xasprintf("%s %u\n", patch_state_name(patch_state(patch)), patch->id));
}

void journal_set_gone(struct journal *journal, const struct patch *patch, const struct range *range)
{
	note(journal, xasprintf("gone %u %zu %zu\n", patch->id, range->hunk, range->binding));
}

void journal_add_wait_outcome(struct journal *journal, const struct patch *patch,
			      const struct wait_outcome *outcome)
{
	note(journal, record_of_outcome(patch, outcome));
}

static struct error *write_anew(struct journal *journal, const struct patch_list *patches)
{
	TRY(append(journal, record_of_version()));
	for (size_t i = 0; i < patches->arena_count; i++)
		journal_add_arena(journal, &patches->arenas[i]);
	for (const struct patch *patch = patches->items; patch < patches->items + patches->count;
	     patch++) {
		TRY(append(journal, record_of_patch(patch)));
		journal_set_state(journal, patch);
		for (struct range *range = NULL; patch_next_range(patch, &range);)
			if (range->gone)
				journal_set_gone(journal, patch, range);
	}
	for (const struct patch *patch = patches->items; patch < patches->items + patches->count;
	     patch++)
		for (size_t i = 0; patch->wait && i < patch->wait->outcome_count; i++)
			journal_add_wait_outcome(journal, patch, &patch->wait->outcomes[i]);
	return append(journal, xasprintf("last %u\n", patches->last_id));
}

static bool is_deleted(struct journal *journal)
{
	struct stat status;
	if (now_ms() < journal->look_at)
		return false;
	journal->look_at = now_ms() + LOOK_EVERY_MS;
	return stat(journal->path, &status) && errno == ENOENT;
}

void journal_maintain(struct journal *journal, const struct patch_list *patches)
{
	if (!journal || patches->is_version_1)
		return;
	journal->behind |= is_deleted(journal);
	bool grown = journal->size >= SHRINK_ABOVE &&
		     (!patches->count || journal->size >= 2 * journal->shrunk_to);
	if (!grown && !journal->behind)
		return;
	autofree char *folder = folder_of_state();
	autofree char *path = xasprintf("%s.new", journal->path);
	autofree struct error *err = folder_make_private(folder);
	if (err)
		return;
	struct journal fresh = {
		path, open(path, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC | O_NOFOLLOW, 0600)
	};
	err = write_anew(&fresh, patches);
	if (err || fresh.behind || rename(path, journal->path)) {
		unlink(path);
		close_indirect(&fresh.fd);
		return;
	}
	close(journal->fd);
	*journal = (struct journal){ journal->path, fresh.fd, fresh.size, fresh.size };
}

void journal_rewrite(struct journal *journal, const struct patch_list *patches)
{
	if (journal)
		journal->behind = true;
	journal_maintain(journal, patches);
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

bool journal_has_patches(pid_t pid)
{
	autofree pid_t *patched = NULL;
	for (size_t i = journal_list_processes(&patched); i--;)
		if (patched[i] == pid)
			return true;
	return false;
}
