/* Random numbers from the Linux kernel. */
#pragma once

#include "base/error.h"

/* Fills the buffer with random bytes. `size` may be up to 256. */
struct error *random_fill(void *bytes, size_t size) MUST_CHECK;
