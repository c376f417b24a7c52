/* The part of the preloaded library that applies the files of cudaliv run --apply, at cuInit. */
#pragma once

/* Copies the environment before the program can change it. Only the first call counts. */
void startup_read_environment(void);

/*
 * Hooks cuInit, once libcuda is loaded. Does nothing without --apply; with it, ends the process on
 * a failure.
 */
void startup_hook_driver(void);
