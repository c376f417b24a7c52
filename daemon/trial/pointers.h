/* Finding the words in a capture's memory that may point to further memory. */
#pragma once

#include "capture/capture.h"

/*
 * Lists the possible pointers that lead outside the capture's regions, sorted and without
 * duplicates. The caller frees *ret.
 */
size_t pointers_leaving(const struct capture *capture, size_t most, uint64_t **ret);
