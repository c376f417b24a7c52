/* What standby.c and the library that it loads into nvdisasm agree on. */
#pragma once

#include <sys/socket.h>

/* The descriptors of a program that may stand by, after its standard ones. */
enum { STANDBY_INPUT = 3, STANDBY_SOCKET, STANDBY_LIBRARY };

/*
 * The program sends a byte on its socket once it stands by. A job is a byte with these descriptors,
 * which become the job's descriptors 1 to 4. The job sends its exit status on `socket`, and ends at
 * once if the other side closes that socket.
 */
struct job_descriptors {
	int out, err, in, socket;
};

union job_control {
	struct cmsghdr header;
	char storage[CMSG_SPACE(sizeof(struct job_descriptors))];
};
