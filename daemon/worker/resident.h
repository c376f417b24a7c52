/* Reading and writing resident code, which no call of the debugger API does. */
#pragma once

#include "wire/code.h"

/* Whether resident_learn() has succeeded for the unit during this hold. */
bool resident_known(const struct code_unit *unit);

/* Needs the device suspended. Plants and removes a breakpoint on the unit's last instruction. */
struct error *resident_learn(const struct code_unit *unit);

struct error *resident_read(const struct code_unit *unit, uint64_t offset, void *buffer,
			    uint64_t size);

/* Writes, and reads back. */
struct error *resident_put(const struct code_unit *unit, uint64_t offset, const void *data,
			   uint64_t size);

/* The handles die when the debugger is released. */
void resident_forget_all(void);
