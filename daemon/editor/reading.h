/*
 * Disassembles a listing's words. nvdisasm's time grows with the number of words, so a word that is
 * repeated or already known is not disassembled again.
 */
#pragma once

#include "editor/line.h"

/* Fills in each line's text, instruction and target from its word and its position. */
struct error *reading_fill(uint32_t arch, const struct listing *known, struct listing *listing);
