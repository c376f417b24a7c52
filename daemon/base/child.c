#include "base/child.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/procfs.h"
#include "config.h"

struct error *own_file_find(const char *name, char **ret)
{
	static const char *const places[] = { ".", "daemon/sass", BIN_TO_PRIVATE_DIR };
	char folder[4096] = "";
	if (readlink("/proc/self/exe", folder, sizeof folder - 1) > 0)
		*strrchr(folder, '/') = 0;
	for (size_t i = 0; i < ARRAY_SIZE(places); i++) {
		autofree char *path = xasprintf("%s/%s/%s", folder, places[i], name);
		if ((*ret = realpath(path, NULL)))
			return NULL;
	}
	return error_new(ERR_NO_TOOL,
			 "%s is missing from %s and from %s/%s; install cudalive again", name,
			 folder, folder, BIN_TO_PRIVATE_DIR);
}

/* Libraries and whoever started us may have left descriptors without close-on-exec. */
static void close_others(posix_spawn_file_actions_t *actions, int first)
{
#if __GLIBC_PREREQ(2, 34)
	posix_spawn_file_actions_addclosefrom_np(actions, first);
#else
	DIR *open_fds = opendir("/proc/self/fd");
	for (struct dirent *entry; open_fds && (entry = readdir(open_fds));) {
		int fd = (int)strtol(entry->d_name, NULL, 10);
		if (fd >= first)
			posix_spawn_file_actions_addclose(actions, fd);
	}
	if (open_fds)
		closedir(open_fds);
#endif
}

static struct error *spawn(char *const environment[], const char *const argv[], const int fds[],
			   int fd_count, pid_t *ret)
{
	posix_spawn_file_actions_t actions;
	posix_spawn_file_actions_init(&actions);
	/* Two rounds, so that no descriptor is overwritten before it has been moved. */
	int spare = fd_count;
	for (int i = 0; i < fd_count; i++)
		spare = MAX(spare, fds[i] + 1);
	for (int i = 0; i < fd_count; i++) {
		if (fds[i] >= 0)
			posix_spawn_file_actions_adddup2(&actions, fds[i], spare + i);
		else
			posix_spawn_file_actions_addopen(&actions, spare + i, "/dev/null", O_RDWR,
							 0);
	}
	for (int i = 0; i < fd_count; i++) {
		posix_spawn_file_actions_adddup2(&actions, spare + i, i);
		posix_spawn_file_actions_addclose(&actions, spare + i);
	}
	close_others(&actions, fd_count);

	posix_spawnattr_t attributes;
	sigset_t none, all;
	sigemptyset(&none);
	sigfillset(&all);
	posix_spawnattr_init(&attributes);
	posix_spawnattr_setsigmask(&attributes, &none);
	posix_spawnattr_setsigdefault(&attributes, &all);
	posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSID | POSIX_SPAWN_SETSIGMASK |
						      POSIX_SPAWN_SETSIGDEF);
	int failure =
		posix_spawnp(ret, argv[0], &actions, &attributes, (char *const *)argv, environment);
	posix_spawnattr_destroy(&attributes);
	posix_spawn_file_actions_destroy(&actions);
	if (failure)
		return error_new(ERR_NO_TOOL, "cannot start %s: %s; check that it is installed",
				 argv[0], strerror(failure));
	return NULL;
}

struct error *child_start(const char *const argv[], const int fds[], int fd_count, pid_t *ret)
{
	return spawn(environ, argv, fds, fd_count, ret);
}

struct error *child_start_with(const char *setting, const char *const argv[], const int fds[],
			       int fd_count, pid_t *ret)
{
	autofree char **environment = NULL;
	size_t count = 0;
	for (char **entry = environ; *entry; entry++)
		if (strncmp(*entry, setting, strcspn(setting, "=") + 1) != 0)
			*APPEND(environment, count) = *entry;
	*APPEND(environment, count) = (char *)setting;
	*APPEND(environment, count) = NULL;
	return spawn(environment, argv, fds, fd_count, ret);
}

bool child_wait(pid_t pid, double timeout_ms, int *status)
{
	autoclose int pidfd = proc_open_pidfd(pid);
	for (double deadline = now_ms() + timeout_ms;;) {
		pid_t reaped = waitpid(pid, status, WNOHANG);
		if (reaped == pid || (reaped < 0 && errno != EINTR))
			return true;
		if (now_ms() >= deadline)
			return false;
		wait_readable(pidfd, MIN(deadline - now_ms(), 20));
	}
}

static void *reap(void *pid)
{
	while (waitpid((pid_t)(intptr_t)pid, NULL, 0) < 0 && errno == EINTR)
		;
	return NULL;
}

void child_abandon(pid_t pid)
{
	pthread_t thread;
	if (!child_wait(pid, 0, NULL) &&
	    pthread_create(&thread, NULL, reap, (void *)(intptr_t)pid) == 0)
		pthread_detach(thread);
}
