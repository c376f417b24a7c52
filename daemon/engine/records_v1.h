/* The records in which a journal of version 1 describes a patch. docs/formats.md has them. */
#pragma once

#include "engine/patch.h"

/* `line` is what follows the record's kind and id. False for damage, and for any other kind. */
bool record_v1_take(const char *kind, uint32_t id, char *line, struct patch_list *patches);
