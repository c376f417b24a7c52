#include "client/commands/edit.h"

#include <errno.h>
#include <signal.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>
#include <wordexp.h>

#include "base/file.h"
#include "base/text.h"
#include "client/commands/sass.h"
#include "client/print/print.h"
#include "client/rpc/daemon.h"
#include "client/rpc/interrupt.h"

static struct error *write_draft(json_t *listing, char **ret)
{
	autofree char *path = xasprintf("%s/cudalive-XXXXXX.sass", folder_of_temporaries());
	int fd = mkstemps(path, strlen(".sass"));
	FILE *file = fd < 0 ? NULL : fdopen(fd, "w");
	if (file) {
		fputs("// Change, add or delete lines, then save and quit. A new line needs "
		      "neither an offset nor brackets.\n",
		      file);
		write_listing(file, listing);
	}
	if (!file || fclose(file))
		return error_new(ERR_FILE, "cannot write %s: %s; set TMPDIR to a writable folder",
				 path, strerror(errno));
	*ret = TAKE(path);
	return NULL;
}

/* Runs the editor, and leaves Ctrl-C to it meanwhile. Returns 0 or an errno value. */
static int run_and_wait(char **argv, int *status)
{
	posix_spawnattr_t attributes;
	sigset_t keyboard, old;
	pid_t pid;
	sigemptyset(&keyboard);
	sigaddset(&keyboard, SIGINT);
	sigaddset(&keyboard, SIGQUIT);
	sigprocmask(SIG_BLOCK, &keyboard, &old);
	posix_spawnattr_init(&attributes);
	posix_spawnattr_setsigmask(&attributes, &old);
	posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSIGMASK);
	int failure = posix_spawnp(&pid, *argv, NULL, &attributes, argv, environ);
	posix_spawnattr_destroy(&attributes);
	if (!failure && waitpid(pid, status, 0) < 0)
		failure = errno;
	while (sigtimedwait(&keyboard, NULL, &(struct timespec){ 0 }) > 0)
		;
	sigprocmask(SIG_SETMASK, &old, NULL);
	return failure;
}

/* $VISUAL or $EDITOR may hold options and quotes, as in "code --wait". No shell is run. */
static struct error *run_editor(char *path)
{
	const char *editor = env_value("VISUAL") ? env_value("VISUAL") : env_value("EDITOR");
	autofree char *whole = xstrdup(editor ? editor : "vi");
	autofree char **argv = NULL;
	wordexp_t words = { 0 };
	size_t count = 0;
	int status = 0;
	bool split = access(whole, X_OK) != 0 && wordexp(whole, &words, WRDE_NOCMD) == 0;
	for (size_t i = 0; split && i < words.we_wordc; i++)
		*APPEND(argv, count) = words.we_wordv[i];
	if (!count)
		*APPEND(argv, count) = whole;
	*APPEND(argv, count) = path;
	*APPEND(argv, count) = NULL;
	int failure = run_and_wait(argv, &status);
	if (split)
		wordfree(&words);
	if (failure)
		return error_new(ERR_NO_TOOL,
				 "cannot start the editor '%s': %s; set EDITOR, or pass --file",
				 whole, strerror(failure));
	return status ? error_new(ERR_FILE,
				  "the editor ended with an error, so nothing was changed")
		      : NULL;
}

static bool wants_another_try(const struct invocation *invocation, const struct error *err)
{
	char answer[16];
	bool mendable = err->code == ERR_BAD_FORMAT || err->code == ERR_CANNOT_ENCODE ||
			err->code == ERR_UNSAFE;
	if (!mendable || invocation->json || !isatty(STDIN_FILENO) || !isatty(STDERR_FILENO))
		return false;
	autofree char *message = printable(err->message, true);
	fprintf(stderr, "cudaliv: %s\nEdit it again? [Y/n] ", message);
	return fgets(answer, sizeof answer, stdin) && strchr("yY\n", *answer);
}

static struct error *submit(struct invocation *invocation, const char *path, json_t **result)
{
	TRY(pass_text_of(path, invocation->params));
	return daemon_call(invocation, METHOD_edit, invocation->params, result);
}

static struct error *fetch_listing(struct invocation *invocation, char **path)
{
	json_t *params = invocation->params;
	autojson json_t *listing = NULL;
	autojson json_t *request = json_pack("{sO* sO*}", "pid", json_object_get(params, "pid"),
					     "kernel", json_object_get(params, "kernel"));
	TRY(daemon_call(invocation, METHOD_disassemble, request, &listing));
	json_object_set(params, "digest", json_object_get(listing, "digest"));
	return write_draft(listing, path);
}

struct error *run_edit(struct invocation *invocation, json_t **result)
{
	autofree char *path = NULL;
	autofree struct error *err = NULL;
	if (invocation_local(invocation, "file"))
		return submit(invocation, invocation_local(invocation, "file"), result);
	TRY(fetch_listing(invocation, &path));
	do {
		free(err);
		interrupt_heed();
		err = run_editor(path);
		if (!err)
			err = submit(invocation, path, result);
	} while (err && wants_another_try(invocation, err));
	if (err)
		return error_new(
			err->code,
			"%s\nThe text is kept in %s; pass that file to cudaliv edit --file.",
			err->message, path);
	if (bool_of(invocation->params, "dry_run"))
		fprintf(stderr,
			"cudaliv: the text is kept in %s; pass that file to cudaliv edit --file\n",
			path);
	else
		unlink(path);
	return NULL;
}
