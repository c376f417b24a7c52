/* The backend for cubins that no GPU has loaded. Their code lies in memory, at made-up addresses.
 */
#pragma once

#include "backend/backend.h"

/* Returns a new backend, which its ops->destroy() frees. */
struct backend *offline_open(void);

/* Adds a module, and takes its image, which cubin_parse() has accepted. */
void offline_add(struct backend *backend, struct bytes *image);
