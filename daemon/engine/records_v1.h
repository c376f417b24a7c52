/* The records in which a journal of version 1 describes a patch. docs/formats.md has them. */
#pragma once

#include "engine/patch.h"

/*
 * Parses one record. `line` is what follows the record's kind and id. Returns false if the record
 * is damaged or does not describe a patch.
 */
bool record_v1_take(const char *kind, uint32_t id, char *line, struct patch_list *patches);
