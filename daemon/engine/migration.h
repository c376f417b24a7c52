/* Converts the parts of a version 1 journal that are in terms which only the debugger knows. */
#pragma once

#include "engine/patch.h"

/*
 * Gives the list's sites and arenas the program's GPU ordinals, and recomputes the sites' digests.
 */
void migrate_from_version_1(struct patch_list *patches, const struct catalog *catalog);
