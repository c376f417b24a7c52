#include "base/system.h"

#include <errno.h>
#include <poll.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

void free_indirect(void *pointer)
{
	free(take_indirect(pointer));
}

void close_indirect(const int *fd)
{
	if (*fd >= 0)
		close(*fd);
}

void *take_indirect(void *pointer)
{
	void *value, *null = NULL;
	memcpy(&value, pointer, sizeof value);
	memcpy(pointer, &null, sizeof null);
	return value;
}

int take_fd(int *fd)
{
	int value = *fd;
	*fd = -1;
	return value;
}

double now_ms(void)
{
	struct timespec now;
	clock_gettime(CLOCK_MONOTONIC, &now);
	return (double)now.tv_sec * 1e3 + (double)now.tv_nsec / 1e6;
}

static struct timespec duration(double ms)
{
	int64_t ns = ms > 0 ? (int64_t)(ms * 1e6) : 0;
	return (struct timespec){ ns / 1000000000, ns % 1000000000 };
}

void sleep_ms(double ms)
{
	struct timespec left = duration(ms);
	while (nanosleep(&left, &left) && errno == EINTR)
		;
}

bool wait_readable(int fd, double timeout_ms)
{
	double deadline = now_ms() + timeout_ms;
	for (;;) {
		struct timespec left = duration(deadline - now_ms());
		int ready = ppoll(&(struct pollfd){ .fd = fd, .events = POLLIN }, 1, &left, NULL);
		if (ready >= 0 || errno != EINTR)
			return ready > 0;
	}
}
