/* The words in a capture's memory that may point to more. */
#pragma once

#include "capture/capture.h"

/* Those that lead outside its regions, in order and each once. The caller frees *ret. */
size_t pointers_leaving(const struct capture *capture, size_t most, uint64_t **ret);
