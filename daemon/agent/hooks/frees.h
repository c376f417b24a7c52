/*
 * Keeps memory alive for a capture's copies. The copies cover more memory than the kernel uses, so
 * the program may free a part of it meanwhile, and a copy would then fault.
 */
#pragma once

#include "cuda/calls.h"

/* Installs any missing hooks on frees. Returns the name of a hook that fails, or NULL. */
const char *frees_lay(void);

/*
 * Blocks all frees until frees_resume(). Returns false, and blocks nothing, if a free is under way.
 */
bool frees_stop(void);
void frees_resume(void);

/*
 * Until frees_unguard(), keeps the regions alive for the work that precedes the event. An
 * asynchronous free is ordered after the event in its stream, and an unmap waits. Other frees wait
 * for the GPU by themselves.
 */
void frees_guard(const struct span *regions, size_t count, CUevent event);
void frees_unguard(void);

/* The hook on cuMemUnmap calls these two before and after the driver's function. */
void frees_enter_unmap(uint64_t address, uint64_t size);
void frees_leave(void);
