/* A folder in use is locked with flock(). The lock ends with its daemon, however that ends. */
#include "sass/scratch.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/file.h"

#define PREFIX "cudalive-scratch-"

/* Callers hold a pointer to `path`, from which scratch_remove() finds the lock. */
struct scratch {
	int lock;
	char path[];
};

static int open_folder(const char *path)
{
	return open(path, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
}

static void remove_folder(int fd, const char *path)
{
	DIR *entries = fdopendir(fcntl(fd, F_DUPFD_CLOEXEC, 0));
	if (!entries)
		return;
	for (struct dirent *entry; (entry = readdir(entries));)
		unlinkat(fd, entry->d_name, 0);
	closedir(entries);
	rmdir(path);
}

static void remove_if_abandoned(const char *path)
{
	autoclose int fd = open_folder(path);
	struct stat status;
	if (fd >= 0 && !fstat(fd, &status) && status.st_uid == geteuid() &&
	    !flock(fd, LOCK_EX | LOCK_NB))
		remove_folder(fd, path);
}

void scratch_sweep(void)
{
	DIR *entries = opendir(folder_of_temporaries());
	if (!entries)
		return;
	for (struct dirent *entry; (entry = readdir(entries));) {
		autofree char *path = path_under(folder_of_temporaries(), entry->d_name);
		if (starts_with(entry->d_name, PREFIX) &&
		    strlen(entry->d_name) == strlen(PREFIX "XXXXXX"))
			remove_if_abandoned(path);
	}
	closedir(entries);
}

/*
 * Locks a new folder. Returns -1 with ENOENT if another daemon's scratch_sweep() removed the folder
 * first.
 */
static int lock_folder(const char *path)
{
	autoclose int fd = open_folder(path);
	if (fd < 0)
		return -1;
	/*
	 * A failure is harmless: on a file system without locks, scratch_sweep() cannot lock the
	 * folder either.
	 */
	flock(fd, LOCK_EX);
	return access(path, F_OK) ? -1 : take_fd(&fd);
}

struct error *scratch_make(char **ret)
{
	for (;;) {
		autofree char *path = xasprintf("%s/" PREFIX "XXXXXX", folder_of_temporaries());
		bool made = mkdtemp(path);
		int lock = made ? lock_folder(path) : -1, cause = errno;
		if (lock >= 0) {
			struct scratch *scratch = xcalloc(1, sizeof *scratch + strlen(path) + 1);
			scratch->lock = lock;
			*ret = memcpy(scratch->path, path, strlen(path) + 1);
			return NULL;
		}
		if (made && cause == ENOENT)
			continue;
		if (made)
			rmdir(path);
		return error_new(ERR_FILE, "cannot create %s: %s; set TMPDIR to a writable folder",
				 path, strerror(cause));
	}
}

void scratch_remove(char **folder)
{
	if (!*folder)
		return;
	struct scratch *scratch = (void *)(*folder - offsetof(struct scratch, path));
	remove_folder(scratch->lock, scratch->path);
	close(scratch->lock);
	free(scratch);
}

struct error *scratch_write(const char *path, const void *data, size_t size)
{
	autoclose int fd = open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
	if (fd >= 0 && write_all(fd, data, size))
		return NULL;
	return error_new(ERR_FILE,
			 "cannot write to the temporary folder %s: %s; make room there, or set "
			 "TMPDIR to another folder and run cudaliv shutdown",
			 folder_of_temporaries(), strerror(errno));
}

struct error *scratch_check_room(const char *folder)
{
	static const uint8_t zeros[8192];
	autofree char *path = path_under(folder, "room");
	struct error *err = scratch_write(path, zeros, sizeof zeros);
	unlink(path);
	return err;
}
