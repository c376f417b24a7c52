/* Finding where libcuda keeps a tool's callback. */
#pragma once

#include "driver/tools.h"

/* By subscribing in a child that is thrown away. Gives the addresses in a copy at `base`. */
bool locate_seat(uint64_t base, struct tools_seat *ret);
