#include "compiler/trust.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/file.h"

static struct error *check_owner(const char *path, const struct stat *status)
{
	uint64_t sudo_user;
	uid_t owner = status->st_uid;
	if (owner == geteuid() || owner == 0 ||
	    (geteuid() == 0 && env_value("SUDO_UID") &&
	     number_parse(env_value("SUDO_UID"), &sudo_user) && owner == sudo_user))
		return NULL;
	return error_new(ERR_FILE,
			 "%s%s belongs to another user (uid %u), and could choose a program to "
			 "run; make it yours",
			 S_ISLNK(status->st_mode) ? "the link " : "", path, owner);
}

static struct error *check_links(const char *path)
{
	autofree char *start = xstrdup(path);
	for (char *slash = start + strlen(start); slash; slash = strrchr(start, '/')) {
		struct stat status;
		*slash = 0;
		if (lstat(start, &status) == 0 && S_ISLNK(status.st_mode))
			TRY(check_owner(start, &status));
	}
	return NULL;
}

/*
 * The owner is checked on the descriptor that is read, so a rename meanwhile cannot swap the file.
 */
struct error *found_file_read(const char *path, size_t limit, char **ret, struct error **distrust)
{
	CLEANUP(bytes_free) struct bytes content = { 0 };
	struct stat status;
	*distrust = check_links(path);
	autoclose int handle = open(path, O_PATH | O_CLOEXEC);
	if (handle < 0 || fstat(handle, &status))
		return error_new(ERR_FILE, "cannot read %s: %s; check the path and its permissions",
				 path, strerror(errno));
	if (!*distrust)
		*distrust = check_owner(path, &status);
	if (!S_ISREG(status.st_mode))
		return error_new(ERR_FILE, "%s is not a file on disk; remove it", path);
	autofree char *opened = xasprintf("/proc/self/fd/%d", handle);
	autoclose int fd = open(opened, O_RDONLY | O_CLOEXEC);
	if (fd < 0)
		return error_new(ERR_FILE, "cannot read %s: %s; check its permissions", path,
				 strerror(errno));
	TRY(file_read_fd(fd, path, limit, &content));
	return file_decode_text(&content, path, ret);
}
