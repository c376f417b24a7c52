/* Generates the code of a gate. wire/code.h says what a gate does. */
#pragma once

#include "engine/allocation.h"

/* `entry` is the kernel's resident first instruction. The allocation has GATE_SIZE bytes. */
struct error *gate_make(struct function *kernel, const uint8_t *entry,
			const struct allocation *allocation, struct gate *ret);
