/* The driver for cubins that no GPU has loaded. Their code lies in memory, at made-up addresses. */
#pragma once

#include "driver/driver.h"

/* Destroyed through its ops. */
struct driver *offline_open(void);

/* Adds a module, and takes its image, which cubin_parse() has accepted. */
void offline_add(struct driver *driver, struct bytes *image);
