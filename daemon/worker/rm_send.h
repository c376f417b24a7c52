/* The way from this process to the kernel driver, for the debugger library's requests and ours. */
#pragma once

#include "wire/rm.h"

/* Acts as ioctl(). `control` may be the argument of any request. */
int rm_send(int fd, unsigned long request, struct rm_control *control);

/*
 * Whether the driver has given up on a suspension. After that, no request to suspend is passed to
 * the driver.
 */
bool rm_suspension_has_failed(void);

/* The page of the latest fault in a context that this hold has suspended, or NO_PAGE. */
uint64_t rm_faulted_page(void);

/* Call this once the debugger has been released. */
void rm_forget_contexts(void);
