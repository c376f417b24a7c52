/*
 * Folders are watched rather than files, since many editors save by renaming a new file over the
 * old. The files are polled too: a watch ends with its folder, and a save on another host of a
 * network file system raises no event.
 */
#include <errno.h>
#include <fcntl.h>
#include <libgen.h>
#include <stdio.h>
#include <sys/inotify.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/file.h"
#include "base/words.h"
#include "client/commands/replace.h"
#include "client/print/print.h"
#include "client/rpc/daemon.h"
#include "client/rpc/interrupt.h"

/* An editor's save is several events, and "save all" is several saves. */
enum { QUIET_MS = 20, SETTLE_MS = 100, LOOK_EVERY_MS = 1000 };

struct watch {
	struct invocation *invocation;
	int events;
	struct words names;	    /* each is "WATCH/NAME" */
	struct words paths, stamps; /* the source and its headers, and how each was last seen */
};

static void watch_free(struct watch *watch)
{
	close_indirect(&watch->events);
	words_free(&watch->names);
	words_free(&watch->paths);
	words_free(&watch->stamps);
}

/*
 * Adds a stamp that changes at each save, or "" for a missing file. The file is opened because that
 * makes NFS ask its server.
 */
static void add_stamp(struct words *stamps, const char *path)
{
	autoclose int fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
	struct stat status;
	if (fd < 0 || fstat(fd, &status))
		words_add(stamps, "%s", "");
	else
		words_add(stamps, "%ju %jd %jd.%ld %jd.%ld", (uintmax_t)status.st_ino,
			  (intmax_t)status.st_size, (intmax_t)status.st_mtime,
			  status.st_mtim.tv_nsec, (intmax_t)status.st_ctime,
			  status.st_ctim.tv_nsec);
}

/* Whether a file is new or changed. A deleted file is reported, but does not count as a save. */
static bool poll_files(struct watch *watch)
{
	CLEANUP(words_free) struct words before = watch->stamps;
	bool saved = false;
	watch->stamps = (struct words){ 0 };
	for (size_t i = 0; i < watch->paths.count; i++) {
		add_stamp(&watch->stamps, watch->paths.items[i]);
		const char *stamp = watch->stamps.items[i];
		saved |= *stamp && strcmp(stamp, before.items[i]) != 0;
		if (!*stamp && *before.items[i]) {
			autofree char *shown = printable(watch->paths.items[i], false);
			fprintf(stderr, "cudaliv: %s is gone; waiting for it to come back\n",
				shown);
		}
	}
	return saved;
}

/* The parameters that name the source. */
static json_t *source_params(const struct invocation *invocation)
{
	json_t *params = json_object();
	for (const struct field *field = methods[METHOD_inputs].params; field->name; field++)
		json_object_set(params, field->name,
				json_object_get(invocation->params, field->name));
	return params;
}

static struct error *follow_inputs(struct watch *watch)
{
	json_t *input;
	autojson json_t *question = source_params(watch->invocation);
	autojson json_t *answer = NULL;
	TRY(daemon_call(watch->invocation, METHOD_inputs, question, &answer));
	words_free(&watch->names);
	words_free(&watch->paths);
	words_free(&watch->stamps);
	FOR_EACH (input, answer, "inputs") {
		const char *path = json_string_value(input);
		autofree char *folder = xstrdup(path);
		words_add(&watch->paths, "%s", path);
		add_stamp(&watch->stamps, path);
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

/* Checks that the target still exists. The first call pins the target's pid in the parameters. */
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

/* The daemon compares the launch code of each save with the files as they are now. */
static struct error *take_baseline(const struct invocation *invocation, json_t **result)
{
	autojson json_t *question = source_params(invocation);
	json_object_set(question, "pid", json_object_get(invocation->params, "pid"));
	return daemon_call(invocation, METHOD_baseline, question, result);
}

/* Events for other files in the same folders delay neither a poll nor the end of a save. */
static struct error *await_save(struct watch *watch)
{
	bool saved = false, polled = false;
	for (double due = now_ms() + LOOK_EVERY_MS;;) {
		interrupt_heed();
		if (now_ms() < due && wait_readable(watch->events, due - now_ms())) {
			if (take_events(watch)) {
				saved = true;
				due = now_ms() + QUIET_MS;
			}
		} else if (!saved && poll_files(watch)) {
			/* A poll cannot see a close, so wait until the file stops changing. */
			polled = true;
			due = now_ms() + SETTLE_MS;
		} else if (saved || polled) {
			return NULL;
		} else {
			TRY(check_target(watch->invocation));
			due = now_ms() + LOOK_EVERY_MS;
		}
	}
}

static struct error *replace_changed(struct watch *watch)
{
	struct invocation *invocation = watch->invocation;
	autojson json_t *result = NULL;
	/* The inputs are updated first, so that no save of a newly included file is missed. */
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
	/* A process that is given by pid is attached when its baseline is taken. */
	if (!json_object_get(invocation->params, "pid"))
		TRY(check_target(invocation));
	TRY(follow_inputs(&watch));
	autojson json_t *baseline = NULL;
	TRY(take_baseline(invocation, &baseline));
	json_object_set(invocation->params, "keep_going", json_true());
	autofree char *shown = printable(path, false);
	fprintf(stderr,
		"cudaliv: watching %s and what it includes; Ctrl-C ends this, and the patches "
		"stay\n",
		shown);
	print_warnings(baseline);
	for (;;) {
		TRY(await_save(&watch));
		TRY(replace_changed(&watch));
		fflush(stdout);
	}
}
