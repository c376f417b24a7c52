/* Getting the cubins out of a file. */
#pragma once

#include "driver/driver.h"

/*
 * Adds them to an offline driver: the file itself, or those in a fatbin, an executable or a
 * library. `arch` picks among the latter unless it is 0.
 */
struct error *unpack_file(const char *path, uint32_t arch, struct driver *offline);
