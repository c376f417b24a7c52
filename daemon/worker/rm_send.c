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

#include "wire/wire.h"
#include "worker/libcuda.h"

static atomic_bool has_failed;

/* The requests by which the library, on any of its threads, has suspended contexts. */
static struct {
	int fd;
	struct rm_control control;
} suspensions[WIRE_MAX_DEVICES];
static atomic_uint suspension_count;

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
	unsigned index = suspension_count++ % ARRAY_SIZE(suspensions);
	suspensions[index].fd = fd;
	suspensions[index].control = *control;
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

uint64_t rm_faulted_page(void)
{
	for (size_t i = MIN(suspension_count, ARRAY_SIZE(suspensions)); i--;) {
		struct rm_mmu_faults faults = { 0 };
		struct rm_control control = { suspensions[i].control.client,
					      suspensions[i].control.object, RM_READ_MMU_FAULTS,
					      .params = (void *)&faults, sizeof faults };
		if (!next_ioctl(suspensions[i].fd, RM_CONTROL_REQUEST, &control) &&
		    !control.status && faults.count)
			return faults.items->address;
	}
	return NO_PAGE;
}

void rm_forget_contexts(void)
{
	suspension_count = 0;
}

bool rm_suspension_has_failed(void)
{
	return has_failed;
}
