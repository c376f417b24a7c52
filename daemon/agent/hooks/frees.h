/*
 * Keeping memory alive for a capture's copies. Those take more than the kernel uses, so the program
 * may free a part of it meanwhile, and a copy would then fault.
 */
#pragma once

#include "cuda/calls.h"

/* Lays the hooks, unless they are in place. Gives the name of one that cannot be laid, or NULL. */
const char *frees_lay(void);

/* Holds every free up until frees_resume(). False, with nothing owed, while one is under way. */
bool frees_stop(void);
void frees_resume(void);

/*
 * Until frees_unguard(), these regions outlast the work before the event. An asynchronous free
 * follows the event in its stream, and an unmap waits. Other frees wait for the GPU by themselves.
 */
void frees_guard(const struct span *regions, size_t count, CUevent event);
void frees_unguard(void);

/* For the hook on cuMemUnmap, around the driver's call. */
void frees_enter_unmap(uint64_t address, uint64_t size);
void frees_leave(void);
