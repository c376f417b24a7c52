/*
 * From sm_80 to sm_89, an access to global memory takes a memory descriptor from a pair of uniform
 * registers that nvdisasm does not show. cudalive's text has the pair as a last operand, as in
 * "LDG.E R0, [R2.64], desc[UR4]". These functions find the pair for the accesses that leave it out.
 */
#pragma once

#include "sass/source.h"

/*
 * Gives each access without a descriptor operand the pair that holds the descriptor on every path
 * to it, or an error. The statements are placed anew, from `start` on.
 */
void descriptors_name(uint32_t arch, struct source *source, uint64_t start);

/*
 * Like descriptors_name(), for placed statements that replace some lines of a function. `texts` are
 * the function's lines as oracle_decode() gives them.
 */
void descriptors_name_within(uint32_t arch, struct source *source, const char *const *texts,
			     size_t count);
