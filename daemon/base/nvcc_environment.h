/* The variables that nvcc obeys. A client sends its own, since the daemon's may be stale. */
#pragma once

#include "base/words.h"

/* Adds nvcc's variables that this process has set, as NAME=VALUE. */
void nvcc_environment_list(struct words *ret);

/* Adds the arguments with which env(1) unsets all of nvcc's variables. */
void nvcc_environment_clear(struct words *arguments);
