/* The lock is the name of an abstract socket, which needs no file and ends with its process. */
#include "worker/gpu_lock.h"

#include <errno.h>
#include <sys/socket.h>
#include <sys/un.h>

enum { PATIENCE_MS = 8000 };

/* The socket is open from gpu_lock() to gpu_unlock(), whether or not it got the name. */
static int lock = -1;

void gpu_lock(const struct wire_status *status, void (*serve_for)(double ms))
{
	struct sockaddr_un address = { AF_UNIX, "\0cudalive-" };
	const struct gpu_id *gpu = wire_first_gpu(status);
	if (lock >= 0 || !gpu)
		return;
	gpu_id_format(gpu, strchr(address.sun_path + 1, 0));
	lock = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
	for (double deadline = now_ms() + PATIENCE_MS;
	     lock >= 0 && bind(lock, (struct sockaddr *)&address, sizeof address) &&
	     errno == EADDRINUSE && now_ms() < deadline;)
		serve_for(1);
}

void gpu_unlock(void)
{
	close_indirect(&(int){ take_fd(&lock) });
}
