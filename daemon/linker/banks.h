/*
 * A launch binds the constant banks of the module that was launched. Where those differ from what
 * the new code was compiled for, its reads are pointed at the module's constants or else at a
 * window: a bank in the payload, which a pair of uniform registers names.
 */
#pragma once

#include "linker/unit.h"

/* After unit_open(). Runs nvdisasm, unless the banks are as the new code expects. */
struct error *banks_bind(struct unit *unit);
