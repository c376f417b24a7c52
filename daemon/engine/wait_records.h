/* The journal's records of waiting patches. */
#pragma once

#include <stdio.h>

#include "engine/patch.h"

/*
 * These calls write and read a waiting patch's record after its time field, and an outcome's
 * record, which wait_outcome_take() gets after its id field.
 */
void wait_put(FILE *out, const struct patchset *set);
bool wait_take(char **line, struct patch *patch);
char *record_of_outcome(const struct patch *patch, const struct wait_outcome *outcome);
bool wait_outcome_take(char *line, struct patch_list *patches, struct patch *patch);
