/* Capture files. */
#pragma once

#include "capture/capture.h"

/* Refuses a path that holds anything but an earlier capture. */
struct error *capture_check_destination(const char *path);

/* Writes a capture file that only its owner can access. Sets *size to the file's size. */
struct error *capture_write(const struct capture *capture, const char *path, uint64_t *size);

/*
 * `described` may be NULL, and is called before the memory is allocated. Call capture_free() after
 * an error too.
 */
struct error *capture_read(const char *path, void (*described)(const struct capture *),
			   struct capture *ret);
