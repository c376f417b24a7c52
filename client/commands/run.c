/*
 * cudaliv run execs the program, so the terminal, signals and exit status need no forwarding. The
 * preloaded library allows ptrace under Yama in each process that loads libcuda.
 */
#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/child.h"
#include "base/file.h"
#include "client/commands/actions.h"
#include "proto/patch_file.h"
#include "wire/startup.h"

#define PRELOAD "libcudalive-attachable.so"

/* The loader splits LD_PRELOAD at spaces and colons, expands "$", and knows no escape. */
static bool suits_loader(const char *path)
{
	return !strpbrk(path, " :$");
}

/* Replaces *library by the path of a symlink to it. Each installation has its own link. */
static struct error *link_for_loader(char **library)
{
	struct stat file;
	autofree char *cache = folder_of_cache();
	autofree char *folder = suits_loader(cache) ? TAKE(cache) : folder_without_home();
	TRY(folder_make_private(folder));
	if (stat(*library, &file))
		return error_new(ERR_FILE, "cannot examine %s: %s; install cudalive again",
				 *library, strerror(errno));
	autofree char *link = xasprintf("%s/%jx-%jx-" PRELOAD, folder, (uintmax_t)file.st_dev,
					(uintmax_t)file.st_ino);
	autofree char *draft = xasprintf("%s.%d.new", link, getpid());
	if (symlink(*library, draft) || rename(draft, link))
		return error_new(
			ERR_FILE,
			"cannot make the link %s: %s; set XDG_CACHE_HOME to a writable folder",
			link, strerror(errno));
	free(*library);
	*library = TAKE(link);
	return NULL;
}

static struct error *check_patch_file(const char *path)
{
	autofree char *text = NULL;
	autojson json_t *file = NULL;
	TRY(file_read_text(path, LIMIT_FILE_BYTES, &text));
	TRY(patch_file_parse(text, path, &file));
	return error_prefix(patch_file_check(file), "%s: ", path);
}

static struct error *add_line(char **list, const char *path)
{
	autofree char *whole = realpath(path, NULL);
	if (!whole || strchr(whole, '\n'))
		return error_new(
			ERR_FILE,
			"each process opens %s by its whole path, which must lead to a file "
			"on disk and have no line break; copy it to such a place",
			path);
	append_text(list, "%s\n", whole);
	return NULL;
}

/* The files of an outer cudaliv run come first. */
static struct error *pass_patch_files(const struct invocation *invocation)
{
	json_t *files = json_object_get(invocation->local, "apply");
	const char *outer = env_value(APPLY_VARIABLE);
	autofree char *list = xstrdup(outer ? outer : "");
	if (!files)
		return NULL;
	if (!outer)
		TRY(add_line(&list, "/proc/self/exe"));
	for (size_t i = 0; i < json_array_size(files); i++) {
		const char *path = json_string_value(json_array_get(files, i));
		TRY(check_patch_file(path));
		TRY(add_line(&list, path));
	}
	setenv(APPLY_VARIABLE, list, 1);
	if (invocation->socket) {
		autofree char *folder = getcwd(NULL, 0);
		autofree char *socket = path_under(folder ? folder : "", invocation->socket);
		setenv("CUDALIVE_SOCKET", socket, 1);
	}
	return NULL;
}

struct error *exec_attachable(struct invocation *invocation)
{
	autofree char *library = NULL;
	if (!invocation->operand_count)
		return error_new(ERR_INVALID_PARAMS,
				 "give the command to run, as in cudaliv run -- python train.py");
	TRY(pass_patch_files(invocation));
	TRY(own_file_find(PRELOAD, &library));
	if (!suits_loader(library))
		TRY(link_for_loader(&library));
	const char *others = env_value("LD_PRELOAD");
	autofree char *list = xasprintf("%s%s%s", others ? others : "", others ? ":" : "", library);
	setenv("LD_PRELOAD", list, 1);
	execvp(*invocation->operands, invocation->operands);
	int failure = errno;
	autofree char *name = printable(*invocation->operands, false);
	fprintf(stderr, "cudaliv: cannot run %s: %s; check its name and PATH\n", name,
		strerror(failure));
	/* These are the statuses that a shell gives. */
	_exit(failure == ENOENT ? 127 : 126);
}
