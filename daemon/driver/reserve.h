/*
 * Driver 580 keeps some of the program's GPU memory each time that a debugger attaches, until the
 * program ends. The reserve stops that before it takes the last of it.
 */
#pragma once

#include "driver/wire.h"

enum { DEFAULT_RESERVE_MIB = 256 };

/*
 * Fails if one of the target's GPUs has less free; while those are unknown, if every GPU has.
 * Without the driver's NVML library nothing can be told, and it passes.
 */
struct error *reserve_check(const struct wire_status *status, uint32_t reserve_mib);

/* False too where NVML does not tell. */
bool machine_has_one_gpu(void);
