/* A wider sweep than that of the seeds, for when a search has found nothing. */
#pragma once

#include "sass/encoding_table.h"

/*
 * Adds a seed for each new pair of operation and opcode: operations that share an opcode with
 * another, and opcodes that are legal only with certain modifiers. An encoding table is surveyed
 * once.
 */
struct error *survey_opcodes(struct encoding_table *table, const struct progress *progress);
