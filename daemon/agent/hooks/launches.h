/*
 * The hooks on launches. They count each launch, and redirect it if its function has a rule. A
 * launch into a capturing stream passes unchanged, so a graph's template never has a new kernel.
 */
#pragma once

/* Installs any missing hooks on launches. Returns the name of a hook that fails, or NULL. */
const char *launch_hooks_lay(void);
