/*
 * Preloaded into a program and its worker, this delays threads of driver 580's debugger library as
 * busy processors can. It knows the messages of an attach by their sizes.
 */
#include <dlfcn.h>
#include <errno.h>
#include <pthread.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

enum { ATTACH_REQUEST = 59, ATTACH_REPLY = 27, HANDSHAKE = 26, DELAY_US = 100000 };

#define NEXT(function) ((__typeof__(function) *)dlsym(RTLD_NEXT, #function))

static bool is_worker(void)
{
	return strstr(program_invocation_short_name, "worker");
}

static void delay(const void *caller, unsigned times)
{
	Dl_info place;
	if (dladdr(caller, &place) && strstr(place.dli_fname, "libcudadebugger"))
		usleep(times * DELAY_US);
}

/* The worker subscribes to events once it has started the library's thread. */
int pthread_create(pthread_t *thread, const pthread_attr_t *attributes, void *(*start)(void *),
		   void *argument)
{
	int result = NEXT(pthread_create)(thread, attributes, start, argument);
	if (is_worker() && gettid() == getpid() && getenv("SLOW_SUBSCRIPTION"))
		delay(__builtin_return_address(0), 10);
	return result;
}

/*
 * The worker binds its socket at the reply, and the program sends its descriptor after a handshake.
 * These two let the handshake overtake the reply.
 */
ssize_t recv(int fd, void *data, size_t size, int flags)
{
	static int count;
	if (size == (is_worker() ? ATTACH_REPLY : ATTACH_REQUEST) && count++ < 2)
		delay(__builtin_return_address(0), 2);
	return NEXT(recv)(fd, data, size, flags);
}

ssize_t send(int fd, const void *data, size_t size, int flags)
{
	static int count;
	ssize_t sent = NEXT(send)(fd, data, size, flags);
	if (!is_worker() && size == HANDSHAKE && !count++)
		delay(__builtin_return_address(0), 1);
	return sent;
}
