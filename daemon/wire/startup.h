/* What cudaliv run --apply tells the processes under it. */
#pragma once

/* The path of cudaliv, and then that of each patch file. Each ends with a newline. */
#define APPLY_VARIABLE "CUDALIVE_APPLY"

/* The name of the agent's thread, whose own call of cuInit is part of the attach. */
#define AGENT_THREAD "cudalive-agent"
