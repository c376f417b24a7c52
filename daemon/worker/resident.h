/* Reading and writing resident code, which no call of the debugger API does. */
#pragma once

#include "wire/code.h"

/* Whether resident_learn() has succeeded for the unit during this hold. */
bool resident_known(const struct code_unit *unit);

/*
 * Learns how to reach the unit's code, by planting and removing a breakpoint on its last
 * instruction. Needs the device suspended.
 */
struct error *resident_learn(const struct code_unit *unit);

struct error *resident_read(const struct code_unit *unit, uint64_t offset, void *buffer,
			    uint64_t size);

/* Writes the code, and reads it back to verify it. */
struct error *resident_put(const struct code_unit *unit, uint64_t offset, const void *data,
			   uint64_t size);

/* Forgets every unit, since the driver's handles become invalid when the debugger is released. */
void resident_forget_all(void);
