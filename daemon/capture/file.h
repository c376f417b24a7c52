/* Capture files. */
#pragma once

#include "capture/capture.h"

/* Refuses a path that holds anything but an earlier capture. */
struct error *capture_check_destination(const char *path);

/* For its owner alone. *size is that of the file. */
struct error *capture_write(const struct capture *capture, const char *path, uint64_t *size);

/*
 * `described` may be NULL, and is called before the memory is allocated. capture_free() is owed
 * after an error too.
 */
struct error *capture_read(const char *path, void (*described)(const struct capture *),
			   struct capture *ret);
