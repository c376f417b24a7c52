/*
 * This library is preloaded into nvdisasm, which looks at its input, spends 0.4 s on its own
 * tables, and opens the input again to decode it. The library keeps nvdisasm waiting in that second
 * fopen(), and lets a fork go on for each job.
 */
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <sys/wait.h>
#include <unistd.h>

#include "sass/standby_wire.h"
#include "sass/toolkit.h"

enum { IDLE_MS = 300000 };

/* The symbol is weak, since it exists only from glibc 2.32 on. */
extern char is_single_threaded __asm__("__libc_single_threaded") __attribute__((weak));

static bool receive(struct job_descriptors *ret)
{
	union job_control control = { 0 };
	char byte;
	struct msghdr message = { .msg_iov = &(struct iovec){ &byte, 1 },
				  .msg_iovlen = 1,
				  .msg_control = &control,
				  .msg_controllen = sizeof control };
	if (poll(&(struct pollfd){ STANDBY_SOCKET, POLLIN }, 1, IDLE_MS) != 1 ||
	    recvmsg(STANDBY_SOCKET, &message, 0) != 1 ||
	    control.header.cmsg_len != CMSG_LEN(sizeof *ret))
		return false;
	memcpy(ret, CMSG_DATA(&control.header), sizeof *ret);
	return true;
}

static void end_job(int status, void *unused)
{
	(void)unused;
	if (fflush(NULL) == 0)
		send(STANDBY_SOCKET, &(uint8_t){ (uint8_t)status }, 1, MSG_NOSIGNAL);
	_exit(status);
}

static void begin_job(const struct job_descriptors *job)
{
	dup2(job->out, STDOUT_FILENO);
	dup2(job->err, STDERR_FILENO);
	dup2(job->in, STANDBY_INPUT);
	dup2(job->socket, STANDBY_SOCKET);
	/* SIGIO ends the job when the daemon cancels it, or dies. */
	fcntl(STANDBY_SOCKET, F_SETOWN, getpid());
	fcntl(STANDBY_SOCKET, F_SETFL, O_ASYNC);
	if (poll(&(struct pollfd){ STANDBY_SOCKET, POLLIN }, 1, 0) || on_exit(end_job, NULL))
		_exit(EXIT_FAILURE);
}

/* Returns in each job, or at once if the program cannot stand by. */
static void stand_by(void)
{
	if ((&is_single_threaded && !is_single_threaded) ||
	    send(STANDBY_SOCKET, "", 1, MSG_NOSIGNAL) != 1)
		return;
	signal(SIGCHLD, SIG_IGN);
	for (struct job_descriptors job; receive(&job);) {
		if (fork() == 0) {
			begin_job(&job);
			return;
		}
		close(job.out);
		close(job.err);
		close(job.in);
		close(job.socket);
	}
	close(STANDBY_SOCKET);
	/* While SIGCHLD is ignored, this waits for every job. */
	wait(NULL);
	_exit(EXIT_SUCCESS);
}

FILE *open_file(const char *path, const char *mode) __asm__("fopen");

FILE *open_file(const char *path, const char *mode)
{
	static int opens;
	if (strcmp(path, TOOL_INPUT) == 0 && ++opens == 2)
		stand_by();
	return fopen64(path, mode);
}
