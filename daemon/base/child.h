/* Starting programs. Arguments go straight to exec, never through a shell. */
#pragma once

#include <sys/types.h>

#include "base/error.h"

/* Finds one of cudalive's own programs or libraries, in a build folder or an installation. */
struct error *own_file_find(const char *name, char **ret);

/*
 * Starts argv[0] in a session of its own, with default signal handling. fds[i] becomes its
 * descriptor i; -1 stands for /dev/null. It inherits no others.
 */
struct error *child_start(const char *const argv[], const int fds[], int fd_count, pid_t *ret);

/*
 * Like child_start(), with `setting`, a "NAME=VALUE", added to the environment or replacing that
 * variable.
 */
struct error *child_start_with(const char *setting, const char *const argv[], const int fds[],
			       int fd_count, pid_t *ret);

/* Reaps the child if it ends in time. status may be NULL. */
bool child_wait(pid_t pid, double timeout_ms, int *status);

/* Reaps the child in the background, whenever it ends. */
void child_abandon(pid_t pid);
