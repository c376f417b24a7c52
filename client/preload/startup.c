/*
 * The first cuInit that succeeds runs cudaliv apply --wait for its own process. If that fails,
 * every cuInit fails, so a program that checks its calls runs no kernel without its patches.
 */
#include "client/preload/startup.h"

#include <errno.h>
#include <pthread.h>
#include <signal.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#include "agent/hooks/detour.h"
#include "wire/startup.h"

/* A daemon's first attach learns the driver's layout, for which the other ranks wait. */
enum { DEADLINE_S = 120, POLL_NS = 2000000 };
enum { CUDA_ERROR_NOT_PERMITTED = 800 };

static char *paths;	   /* as in APPLY_VARIABLE; NULL without it */
static char **environment; /* the environment for cudaliv; NULL if it could not be allocated */
static pthread_once_t once = PTHREAD_ONCE_INIT;
static bool is_applied;

static bool has_name(const char *setting, const char *name)
{
	return !strncmp(setting, name, strlen(name)) && setting[strlen(name)] == '=';
}

/* The strings are copied too, since a program that sets its process title overwrites them. */
static char **copy_environment(void)
{
	size_t count = 0, size = 0;
	for (; environ[count]; count++)
		size += strlen(environ[count]) + 1;
	char **copy = calloc(1, (count + 1) * sizeof *copy + size);
	char *text = copy ? (char *)(copy + count + 1) : NULL;
	for (size_t i = 0, kept = 0; copy && i < count; i++)
		if (!has_name(environ[i], "LD_PRELOAD") && !has_name(environ[i], APPLY_VARIABLE))
			text = stpcpy(copy[kept++] = text, environ[i]) + 1;
	return copy;
}

void startup_read_environment(void)
{
	static bool is_read;
	char *given = is_read ? NULL : getenv(APPLY_VARIABLE);
	is_read = true;
	if (!given || !*given)
		return;
	char *copy = strdup(given);
	paths = copy ? copy : given;
	environment = copy ? copy_environment() : NULL;
}

static int spawn(const char *program, char *const argv[], int output, bool is_quiet, pid_t *ret)
{
	posix_spawn_file_actions_t actions;
	posix_spawnattr_t attributes;
	sigset_t none, child;
	sigemptyset(&none);
	sigemptyset(&child);
	sigaddset(&child, SIGCHLD);
	posix_spawn_file_actions_init(&actions);
	posix_spawn_file_actions_adddup2(&actions, output, STDOUT_FILENO);
	if (is_quiet)
		posix_spawn_file_actions_adddup2(&actions, output, STDERR_FILENO);
	posix_spawnattr_init(&attributes);
	posix_spawnattr_setsigmask(&attributes, &none);
	posix_spawnattr_setsigdefault(&attributes, &child);
	posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSIGMASK | POSIX_SPAWN_SETSIGDEF);
	int failure = posix_spawn(ret, program, &actions, &attributes, argv, environment);
	posix_spawnattr_destroy(&attributes);
	posix_spawn_file_actions_destroy(&actions);
	return failure;
}

static time_t seconds(void)
{
	struct timespec now;
	clock_gettime(CLOCK_MONOTONIC, &now);
	return now.tv_sec;
}

/* The program may ignore SIGCHLD or reap the child itself; waitpid() then fails once it exits. */
static bool await_end(pid_t child)
{
	for (time_t deadline = seconds() + DEADLINE_S; seconds() < deadline;) {
		if (waitpid(child, NULL, WNOHANG))
			return true;
		nanosleep(&(struct timespec){ .tv_nsec = POLL_NS }, NULL);
	}
	kill(child, SIGKILL);
	waitpid(child, NULL, 0);
	return false;
}

/*
 * Runs cudaliv, and returns the reason for a failure or NULL. The program may reap the exit status,
 * so success is detected from the standard output, which cudaliv leaves empty after an error.
 */
static const char *run(const char *program, char *const argv[], bool is_quiet)
{
	struct stat facts;
	pid_t child;
	const char *reason = NULL;
	int output = memfd_create("cudalive-apply", MFD_CLOEXEC);
	if (output < 0)
		return strerror(errno);
	if (spawn(program, argv, output, is_quiet, &child))
		reason = "cudaliv could not be started";
	else if (!await_end(child))
		reason = "cudaliv did not end in time";
	else if (fstat(output, &facts) || !facts.st_size)
		reason = "see cudaliv's message above";
	close(output);
	return reason;
}

static void apply_all(void)
{
	char *copy = environment ? strdup(paths) : NULL, *rest = copy;
	char *program = strsep(&rest, "\n"), *file = "its patches", pid[16];
	const char *reason = program ? NULL : strerror(ENOMEM);
	snprintf(pid, sizeof pid, "%d", getpid());
	/* After an exec, the daemon may still have the earlier program under this pid. */
	if (program)
		run(program, (char *[]){ "cudaliv", "detach", "--no-start", pid, NULL }, true);
	while (program && !reason && rest && *rest) {
		file = strsep(&rest, "\n");
		reason = run(program,
			     (char *[]){ "cudaliv", "apply", "--wait", "--pid", pid, file, NULL },
			     false);
	}
	if (reason)
		dprintf(STDERR_FILENO,
			"cudaliv: process %s did not get %s (%s), so its cuInit fails; fix that, "
			"or run the program without --apply\n",
			pid, file, reason);
	is_applied = !reason;
	free(copy);
}

static bool is_agents_thread(void)
{
	char name[16] = "";
	prctl(PR_GET_NAME, name);
	return !strcmp(name, AGENT_THREAD);
}

static int initialise(size_t index, const struct arguments *arguments);
DETOUR_HOOK(hook, initialise, 0)
static struct detour detour = { "cuInit", hook };

/* A tool that the driver loads may call cuInit within cuInit, before the driver is ready. */
static int initialise(size_t index, const struct arguments *arguments)
{
	static _Thread_local unsigned depth;
	int cancellation, saved = errno;
	(void)index;
	depth++;
	int result = detour_pass_on(&detour, arguments);
	if (--depth || result || is_agents_thread())
		return result;
	pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancellation);
	pthread_once(&once, apply_all);
	pthread_setcancelstate(cancellation, NULL);
	errno = saved;
	return is_applied ? 0 : CUDA_ERROR_NOT_PERMITTED;
}

void startup_hook_driver(void)
{
	startup_read_environment();
	if (!paths || (detour_lay(&detour) && !detour.is_absent))
		return;
	/*
	 * Without the hook, cuInit cannot be made to fail, so the process ends. The loader's lock
	 * is held, so no exit handler may run.
	 */
	dprintf(STDERR_FILENO,
		"cudaliv: process %d cannot get its patches, since cuInit cannot be hooked in its "
		"libcuda, so it ends here; run the program without --apply, and then use cudaliv "
		"apply\n",
		getpid());
	_exit(EXIT_FAILURE);
}
