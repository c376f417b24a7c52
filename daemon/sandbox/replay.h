/* cudaliv replay: runs a capture's launch, and no other kernel, for a profiler or a debugger. */
#pragma once

/* Returns the exit status. */
int replay_file(const char *path);
