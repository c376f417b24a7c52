/*
 * Which of the program's GPUs is meant by each of the debugger's devices. The two are numbered
 * differently under CUDA_VISIBLE_DEVICES. The results go to struct wire_status.
 */
#pragma once

#include "base/error.h"

/* Asks the program for its GPUs. The debugger must be released. */
struct error *gpus_list(void);

/* While the debugger is held: asks the program about each context on a device that is new. */
struct error *gpus_match(void);

/* The architecture of the first GPU that the program uses, or else sees. */
struct error *gpus_ask_arch(uint64_t *ret);
