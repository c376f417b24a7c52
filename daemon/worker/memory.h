/* The program's data: memory, and the registers of its threads. */
#pragma once

#include "wire/state.h"

/* Leaves the devices suspended, and in `bytes` what was there. A write is read back, or undone. */
struct error *memory_access(const struct access *access, uint8_t *bytes);
