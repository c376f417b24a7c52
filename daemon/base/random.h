/* The kernel's random numbers. */
#pragma once

#include "base/error.h"

/* Up to 256 bytes. */
struct error *random_fill(void *bytes, size_t size) MUST_CHECK;
