/* Folders are watched rather than files, since many editors save by renaming a new file over the
 * old. */
#include <errno.h>
#include <libgen.h>
#include <stdio.h>
#include <sys/inotify.h>
#include <unistd.h>

#include "base/file.h"
#include "base/words.h"
#include "client/daemon.h"
#include "client/print.h"
#include "client/replace.h"

/* An editor's save is several events, and "save all" is several saves. */
enum { QUIET_MS = 20, LOOK_EVERY_MS = 1000 };

struct watch {
	struct invocation *invocation;
	int events;
	struct words names; /* each is "WATCH/NAME" */
};

static void watch_free(struct watch *watch)
{
	close_indirect(&watch->events);
	words_free(&watch->names);
}

static struct error *follow_inputs(struct watch *watch)
{
	json_t *params = watch->invocation->params, *input;
	autojson json_t *question = json_pack(
		"{sO sO sO*}", "path", json_object_get(params, "path"), "flags",
		json_object_get(params, "flags"), "folder", json_object_get(params, "folder"));
	autojson json_t *answer = NULL;
	TRY(daemon_call(watch->invocation, METHOD_inputs, question, &answer));
	words_free(&watch->names);
	FOR_EACH (input, answer, "inputs") {
		const char *path = json_string_value(input);
		autofree char *folder = xstrdup(path);
		int number = inotify_add_watch(watch->events, dirname(folder),
					       IN_CLOSE_WRITE | IN_MOVED_TO);
		if (number < 0 && errno != ENOENT && errno != ENOTDIR)
			return error_new(ERR_FILE,
					 "cannot watch %s: %s; raise fs.inotify.max_user_watches, "
					 "or check its permissions",
					 folder, strerror(errno));
		words_add(&watch->names, "%d%s", number, strrchr(path, '/'));
	}
	return NULL;
}

static bool take_events(const struct watch *watch)
{
	_Alignas(struct inotify_event) char buffer[8192];
	ssize_t size = read(watch->events, buffer, sizeof buffer);
	bool saved = false;
	for (const struct inotify_event *event = (void *)buffer;
	     (const char *)event < buffer + MAX(size, 0);
	     event = (const void *)(event->name + event->len)) {
		autofree char *name = xasprintf("%d/%s", event->wd, event->len ? event->name : "");
		saved |= event->mask & IN_Q_OVERFLOW || words_have(&watch->names, name);
	}
	return saved;
}

/* Keeps to the target that there is at the start. */
static struct error *check_target(struct invocation *invocation)
{
	autojson json_t *question = json_pack("{sb sO*}", "quick", true, "pid",
					      json_object_get(invocation->params, "pid"));
	autojson json_t *status = NULL;
	json_t *target, *chosen = NULL;
	TRY(daemon_call(invocation, METHOD_status, question, &status));
	FOR_EACH (target, status, "targets") {
		if (strcmp(text_of(target, "state"), "exited") == 0)
			continue;
		if (chosen)
			return error_new(ERR_AMBIGUOUS,
					 "there are several targets; pick one with -p PID");
		chosen = target;
	}
	if (chosen) {
		json_object_set(invocation->params, "pid", json_object_get(chosen, "pid"));
		return NULL;
	}
	if (json_array_size(json_object_get(status, "targets")))
		return error_new(ERR_EXITED, "the program has ended; attach to a running one");
	return error_new(ERR_NOT_ATTACHED,
			 "no process is attached; run cudaliv attach PID (cudaliv ps lists them)");
}

static struct error *await_save(struct watch *watch)
{
	for (bool saved = false;;) {
		if (wait_readable(watch->events, saved ? QUIET_MS : LOOK_EVERY_MS))
			saved |= take_events(watch);
		else if (saved)
			return NULL;
		else
			TRY(check_target(watch->invocation));
	}
}

static struct error *replace_changed(struct watch *watch)
{
	struct invocation *invocation = watch->invocation;
	autojson json_t *result = NULL;
	/* First, so that no save of a newly included file is missed. */
	struct error *err = follow_inputs(watch);
	if (!err)
		err = daemon_call(invocation, METHOD_replace, invocation->params, &result);
	if (err &&
	    (err->code == ERR_NO_DAEMON || error_exit_status(err->code) == EXIT_STATE_UNKNOWN))
		return err;
	if (err) {
		print_error(err, invocation->json, true);
	} else if (invocation->json) {
		print_json_line(result);
	} else {
		print_change(result);
		print_warnings(result);
	}
	free(err);
	return NULL;
}

struct error *run_watch(struct invocation *invocation, json_t **result)
{
	CLEANUP(watch_free) struct watch watch = { invocation, inotify_init1(IN_CLOEXEC) };
	const char *path = text_of(invocation->params, "path");
	*result = NULL;
	if (watch.events < 0)
		return error_new(ERR_LIMIT,
				 "cannot watch files: %s; raise fs.inotify.max_user_instances",
				 strerror(errno));
	TRY(file_read_start(path, &(struct bytes){ (uint8_t[1]){ 0 }, 1 }));
	TRY(check_target(invocation));
	TRY(follow_inputs(&watch));
	autofree char *shown = printable(path, false);
	fprintf(stderr,
		"cudaliv: watching %s and what it includes; Ctrl-C ends this, and the patches "
		"stay\n",
		shown);
	for (;;) {
		TRY(await_save(&watch));
		TRY(replace_changed(&watch));
		fflush(stdout);
	}
}
