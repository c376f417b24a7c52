#include "base/file.h"

#include <errno.h>
#include <fcntl.h>
#include <iconv.h>
#include <stdio.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

static struct error *failed(const char *action, const char *path)
{
	return error_new(ERR_FILE, "cannot %s %s: %s; check the path and its permissions", action,
			 path, strerror(errno));
}

static struct error *too_large(const char *name, size_t limit)
{
	return error_new(ERR_LIMIT, "%s has more than %zu bytes; check that it is the right file",
			 name, limit);
}

struct error *file_read_fd(int fd, const char *name, size_t limit, struct bytes *ret)
{
	struct stat status;
	if (fstat(fd, &status) == 0 && (size_t)status.st_size > limit)
		return too_large(name, limit);
	size_t size = 0, capacity = 16384;
	autofree uint8_t *data = xrealloc(NULL, capacity);
	for (ssize_t got; (got = read(fd, data + size, capacity - size - 1));) {
		if (got < 0 && errno != EINTR)
			return failed("read", name);
		size += (size_t)MAX(got, 0);
		if (size > limit)
			return too_large(name, limit);
		if (capacity - size < 4097)
			data = xrealloc(data, capacity *= 2);
	}
	data[size] = 0;
	*ret = (struct bytes){ TAKE(data), size };
	return NULL;
}

/* Opening a pipe would wait for its writer, and reading one would use it up. */
static struct error *open_regular(const char *path, int *ret)
{
	struct stat status;
	if (stat(path, &status) == 0 && !S_ISREG(status.st_mode))
		return error_new(ERR_FILE, "%s is %s; give the name of a file on disk", path,
				 S_ISDIR(status.st_mode) ? "a folder" : "a pipe or a device");
	*ret = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
	return *ret < 0 ? failed("read", path) : NULL;
}

struct error *file_read(const char *path, size_t limit, struct bytes *ret)
{
	autoclose int fd = -1;
	TRY(open_regular(path, &fd));
	return file_read_fd(fd, path, limit, ret);
}

struct error *file_read_stream(const char *path, size_t limit, struct bytes *ret)
{
	enum { LARGEST_FROM_DEVICE = 16 << 20 };
	struct stat status;
	bool is_stdin = strcmp(path, "-") == 0;
	autoclose int fd = is_stdin ? dup(STDIN_FILENO) : open(path, O_RDONLY | O_CLOEXEC);
	if (fd < 0 || fstat(fd, &status))
		return failed("read", path);
	return file_read_fd(fd, is_stdin ? "the standard input" : path,
			    S_ISCHR(status.st_mode) ? MIN(limit, LARGEST_FROM_DEVICE) : limit, ret);
}

struct error *file_read_start(const char *path, struct bytes *start)
{
	autoclose int fd = -1;
	TRY(open_regular(path, &fd));
	ssize_t got = read(fd, start->data, start->size);
	if (got < 0)
		return failed("read", path);
	start->size = (size_t)got;
	return NULL;
}

struct error *file_decode_text(const struct bytes *data, const char *name, char **ret)
{
	char *in = data->size ? (char *)data->data : "";
	size_t left = data->size, capacity = 2 * left;
	autofree char *text = xcalloc(capacity + 1, 1);
	char *end = text;
	if (starts_with(in, "\xff\xfe") || starts_with(in, "\xfe\xff")) {
		iconv_t converter = iconv_open("UTF-8", "UTF-16");
		if ((intptr_t)converter != -1) {
			iconv(converter, &in, &left, &end, &capacity);
			iconv_close(converter);
		}
	} else {
		end = mempcpy(text, in, left);
		left = 0;
	}
	if (left || text + strlen(text) != end)
		return error_new(ERR_BAD_FORMAT, "%s is not text; save it as UTF-8", name);
	*ret = xstrdup(skip_bom(text));
	return NULL;
}

struct error *file_read_text(const char *path, size_t limit, char **ret)
{
	CLEANUP(bytes_free) struct bytes content = { 0 };
	TRY(file_read(path, limit, &content));
	return file_decode_text(&content, path, ret);
}

bool write_all(int fd, const void *data, size_t size)
{
	for (size_t done = 0; done < size;) {
		ssize_t written = write(fd, (const char *)data + done, size - done);
		if (written < 0 && errno != EINTR)
			return false;
		done += (size_t)MAX(written, 0);
	}
	return true;
}

static struct error *replace(const char *path, const void *data, size_t size, bool is_private)
{
	struct stat old;
	bool exists = stat(path, &old) == 0;
	if (exists && !S_ISREG(old.st_mode)) {
		autoclose int device = open(path, O_WRONLY | O_CLOEXEC);
		return device >= 0 && write_all(device, data, size) ? NULL : failed("write", path);
	}
	autofree char *resolved = realpath(path, NULL);
	const char *destination = resolved ? resolved : path;
	autofree char *draft = xasprintf("%s.%ld.new", destination, syscall(SYS_gettid));
	autoclose int fd = open(draft, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC,
				is_private ? 0600
				: exists   ? old.st_mode & 0777
					   : 0666);
	if (fd < 0)
		return failed("write", path);
	/* A network file system tells of a full disk or quota only at the close. */
	if (write_all(fd, data, size) && close(take_fd(&fd)) == 0 &&
	    rename(draft, destination) == 0)
		return NULL;
	struct error *err = failed("write", path);
	unlink(draft);
	return err;
}

struct error *file_replace(const char *path, const void *data, size_t size)
{
	return replace(path, data, size, false);
}

struct error *file_replace_privately(const char *path, const void *data, size_t size)
{
	return replace(path, data, size, true);
}

char *path_under(const char *folder, const char *path)
{
	return *path == '/' ? xstrdup(path) : xasprintf("%s/%s", folder, path);
}

struct error *folder_make(const char *path)
{
	autofree char *copy = xasprintf("%s/", path);
	for (char *slash = copy; (slash = strchr(slash + 1, '/'));) {
		*slash = 0;
		if (mkdir(copy, 0700) && errno != EEXIST)
			return failed("create the folder", copy);
		*slash = '/';
	}
	return NULL;
}

struct error *folder_make_private(const char *path)
{
	struct stat link, folder;
	TRY(folder_make(path));
	if (lstat(path, &link) || stat(path, &folder))
		return failed("examine", path);
	/* In a sticky folder such as /tmp, only root could replace our files. */
	if (folder.st_uid == 0 && link.st_uid == 0 && (folder.st_mode & S_ISVTX))
		return NULL;
	if (folder.st_uid != geteuid() || (link.st_uid != geteuid() && link.st_uid != 0))
		return error_new(
			ERR_FILE,
			"the folder %s belongs to another user (uid %u); use one of your own", path,
			folder.st_uid != geteuid() ? folder.st_uid : link.st_uid);
	if ((folder.st_mode & S_IWOTH) && !(folder.st_mode & S_ISVTX))
		return error_new(
			ERR_FILE,
			"everyone may write to the folder %s; run chmod o-w on it, or use another",
			path);
	return NULL;
}

char *folder_without_home(void)
{
	return xasprintf("/tmp/cudalive-%u", geteuid());
}

/* "cudalive" under $variable, or else under ~/home_default, or else under /tmp. */
static char *folder_of_user(const char *variable, const char *home_default)
{
	const char *chosen = env_value(variable), *home = env_value("HOME");
	struct stat owner;
	if (chosen && *chosen == '/')
		return xasprintf("%s/cudalive", chosen);
	/* sudo can leave HOME pointing at a folder of the user who called it. */
	if (home && stat(home, &owner) == 0 && owner.st_uid == geteuid() && access(home, W_OK) == 0)
		return xasprintf("%s/%s/cudalive", home, home_default);
	return folder_without_home();
}

const char *folder_of_temporaries(void)
{
	return env_value("TMPDIR") ? env_value("TMPDIR") : "/tmp";
}

char *folder_of_cache(void)
{
	return folder_of_user("XDG_CACHE_HOME", ".cache");
}

char *folder_of_state(void)
{
	return folder_of_user("XDG_STATE_HOME", ".local/state");
}
