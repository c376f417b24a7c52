/* Reading and writing resident code, which no call of the debugger API does. */
#pragma once

#include "wire/code.h"

/* Whether route_learn() has succeeded for the unit during this hold. */
bool route_known(const struct code_unit *unit);

/* Needs the device suspended. Plants and removes a breakpoint on the unit's last instruction. */
struct error *route_learn(const struct code_unit *unit);

struct error *route_read(const struct code_unit *unit, uint64_t offset, void *buffer,
			 uint64_t size);

/* Writes, and reads back. */
struct error *route_put(const struct code_unit *unit, uint64_t offset, const void *data,
			uint64_t size);

/* The routes' handles die when the debugger is released. */
void route_forget_all(void);
