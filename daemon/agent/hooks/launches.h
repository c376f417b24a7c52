/*
 * The hooks on launches. They count each, and send it to the kernel of its function's rule. A
 * launch into a capturing stream passes unchanged, so a graph's template never has a new kernel.
 */
#pragma once

/* Lays them, unless they are in place. Gives the name of one that cannot be laid, or NULL. */
const char *launch_hooks_lay(void);
