/* cudaliv replay: a capture's one launch, and no other kernel, for a profiler or a debugger. */
#pragma once

/* Gives the exit status. */
int replay_file(const char *path);
