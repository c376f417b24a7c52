/*
 * A launch binds the constant banks of the module that was launched. Where those banks differ from
 * what the new code was compiled for, the code's reads are rewritten to use the module's constants
 * or else a window: a bindless constant bank in the payload, whose handle is in a pair of uniform
 * registers.
 */
#pragma once

#include "linker/unit.h"

/* Call this after unit_open(). It runs nvdisasm, unless the banks are as the new code expects. */
struct error *banks_bind(struct unit *unit);
