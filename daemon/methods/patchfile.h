/* A patch set as the JSON that users store. docs/formats.md has the format. */
#pragma once

#include <jansson.h>

#include "engine/patchset.h"

json_t *patchfile_write(const struct patchset *set);

/* The caller must call patchset_free(), after an error too. */
struct error *patchfile_read(json_t *file, struct patchset *ret);
