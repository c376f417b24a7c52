/* The texts of a listing's words. nvdisasm's time goes by the word, so it reads none twice. */
#pragma once

#include "editor/line.h"

/* Gives each line, which has its word, the text, the instruction and the target for its place. */
struct error *reading_fill(uint32_t arch, const struct listing *known, struct listing *listing);
