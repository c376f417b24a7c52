/* The text of a journal. docs/formats.md has the format. The caller frees each record. */
#pragma once

#include "engine/patch.h"

char *record_of_version(void);
char *record_of_patch(const struct patch *patch);

/* Parses a journal's text into `patches`. Modifies `text` in place. */
struct error *records_parse(char *text, struct patch_list *patches);
