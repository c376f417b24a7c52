/*
 * After another process's kernel has faulted, driver 580 may be unable to suspend a context that
 * was there at the time. The request then stops the whole GPU for 30 s and fails, and so does the
 * next. The debugger library reports success and never resumes that context, which the driver ends
 * 4 s later. So the failure is caught here, where it still shows.
 */
#include "worker/rm_send.h"

#include <stdatomic.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "worker/libcuda.h"

static atomic_bool has_failed;

/* The ioctl() that libcuda would have reached without the worker's. */
static int next_ioctl(int fd, unsigned long request, void *argument)
{
	static _Atomic(int (*)(int, unsigned long, ...)) next;
	if (!next && libcuda_base())
		next = libcuda_symbol("ioctl");
	return next ? next(fd, request, argument) : (int)syscall(SYS_ioctl, fd, request, argument);
}

int rm_send(int fd, unsigned long request, struct rm_control *control)
{
	if (!rm_is_control(request) || control->command != RM_SUSPEND_CONTEXT)
		return next_ioctl(fd, request, control);
	if (has_failed) {
		control->status = RM_GENERIC_FAILURE;
		return 0;
	}
	int result = next_ioctl(fd, request, control);
	if (!result && control->status == RM_GENERIC_FAILURE) {
		has_failed = true;
		next_ioctl(fd, request,
			   &(struct rm_control){ control->client, control->object,
						 RM_RESUME_CONTEXT });
	}
	return result;
}

bool rm_suspension_has_failed(void)
{
	return has_failed;
}
