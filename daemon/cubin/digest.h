/* SHA-256, by which stored formats identify code. */
#pragma once

#include "base/base.h"

struct digest {
	uint8_t bytes[32];
};

void digest_of(const void *data, size_t size, struct digest *ret);
