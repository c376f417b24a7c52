/* What a journal of version 1 says in terms that only the debugger knows. */
#pragma once

#include "engine/patch.h"

/* Gives its sites and arenas the program's numbers of GPUs, and its sites today's digests. */
void migrate_from_version_1(struct patch_list *patches, const struct catalog *catalog);
