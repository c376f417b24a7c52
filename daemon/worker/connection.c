/*
 * Driver 580 relies on the worker's threads being quicker than the target's in two places. Both
 * races show when the processors are busy, and both are closed by interposing a libc function.
 *
 * The target sends the descriptor by which a detach is requested in a datagram, once. The worker's
 * debugger library may not have bound its socket by then, and no detach of that hold can succeed.
 * So the socket is bound before the attach, and replaces the library's socket when the library
 * calls bind().
 *
 * initialize() starts the thread that greets the target, and subscribes to events only afterwards.
 * Events in between are dropped, and the first ones announce the context and the program's modules.
 * So the greeting is kept back until initialize() has returned.
 *
 * The library also listens for a debugger's front end on a TCP port of every interface. The API has
 * no use for that port, so the port is blocked.
 */
#include "worker/connection.h"

#include <fcntl.h>
#include <linux/filter.h>
#include <netinet/in.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <sys/eventfd.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/un.h>
#include <unistd.h>

#include "base/file.h"
#include "worker/timeout.h"

#define NAME_PREFIX "\0nv_target_process_"

enum { PATIENCE_MS = 2000, ROUND_MS = 20 };

static struct sockaddr_un inbox_name;
static atomic_int inbox = -1;

static struct {
	pthread_mutex_t lock;
	bool is_kept_back;
	int fd;
	struct bytes content;
} greeting = { PTHREAD_MUTEX_INITIALIZER, .fd = -1 };

void connection_forget(void)
{
	close_indirect(&(int){ atomic_exchange(&inbox, -1) });
}

void connection_expect(pid_t target)
{
	inbox_name = (struct sockaddr_un){ AF_UNIX, NAME_PREFIX };
	sprintf(strchr(inbox_name.sun_path + 1, 0), "uds_%d", target);
	autoclose int fd = socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0);
	if (!syscall(SYS_bind, fd, &inbox_name, sizeof inbox_name))
		inbox = take_fd(&fd);
}

/* The library finds its socket listening, but no packet reaches it. */
static int bind_shut(int fd, struct sockaddr_in address)
{
	struct sock_fprog drop_all = { 1, &(struct sock_filter)BPF_STMT(BPF_RET | BPF_K, 0) };
	setsockopt(fd, SOL_SOCKET, SO_ATTACH_FILTER, &drop_all, sizeof drop_all);
	address.sin_addr.s_addr = htonl(INADDR_LOOPBACK);
	return (int)syscall(SYS_bind, fd, &address, sizeof address);
}

/* Exported from the program, as send() is, so that the libraries' calls come here. */
int bind(int fd, __CONST_SOCKADDR_ARG address, socklen_t size)
{
	if (address.__sockaddr__->sa_family == AF_INET)
		return bind_shut(fd, *address.__sockaddr_in__);
	bool is_inbox = size == sizeof inbox_name &&
			!memcmp(address.__sockaddr__, &inbox_name, sizeof inbox_name);
	autoclose int bound = is_inbox ? atomic_exchange(&inbox, -1) : -1;
	if (bound < 0)
		return (int)syscall(SYS_bind, fd, address.__sockaddr__, size);
	fcntl(bound, F_SETFL, fcntl(fd, F_GETFL));
	return dup3(bound, fd, O_CLOEXEC) < 0 ? -1 : 0;
}

static bool leads_to_target(int fd)
{
	struct sockaddr_un peer = { 0 };
	return !getpeername(fd, (struct sockaddr *)&peer, &(socklen_t){ sizeof peer }) &&
	       !memcmp(peer.sun_path, NAME_PREFIX, sizeof NAME_PREFIX - 1);
}

ssize_t send(int fd, const void *data, size_t size, int flags)
{
	pthread_mutex_lock(&greeting.lock);
	if (greeting.is_kept_back && greeting.fd < 0 && leads_to_target(fd))
		greeting.fd = fcntl(fd, F_DUPFD_CLOEXEC, 0);
	bool keeps = greeting.fd >= 0 && leads_to_target(fd);
	if (keeps) {
		struct bytes *content = &greeting.content;
		content->data = xrealloc(content->data, content->size + size);
		memcpy(content->data + content->size, data, size);
		content->size += size;
	}
	pthread_mutex_unlock(&greeting.lock);
	return keeps ? (ssize_t)size : sendto(fd, data, size, flags, NULL, 0);
}

/*
 * Sends the greeting. Runs on its own thread, since another driver's initialize() may wait for the
 * target's answer.
 */
static void *greet_after(void *returned)
{
	struct timeout timeout = timeout_for(0, PATIENCE_MS);
	while (!wait_readable(*(int *)returned, ROUND_MS) && !timeout_is_over(&timeout))
		continue;
	pthread_mutex_lock(&greeting.lock);
	autoclose int fd = take_fd(&greeting.fd);
	if (fd >= 0)
		write_all(fd, greeting.content.data, greeting.content.size);
	greeting.content.size = 0;
	greeting.is_kept_back = false;
	pthread_mutex_unlock(&greeting.lock);
	return NULL;
}

CUDBGResult connection_initialize(CUDBGAPI api)
{
	autoclose int returned = eventfd(0, EFD_CLOEXEC);
	pthread_t greeter;
	pthread_mutex_lock(&greeting.lock);
	bool has_greeter = returned >= 0 && !pthread_create(&greeter, NULL, greet_after, &returned);
	greeting.is_kept_back = has_greeter;
	pthread_mutex_unlock(&greeting.lock);
	if (!has_greeter)
		return CUDBG_ERROR_OS_RESOURCES;
	CUDBGResult result = api->initialize();
	eventfd_write(returned, 1);
	pthread_join(greeter, NULL);
	return result;
}
