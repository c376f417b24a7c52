#include "base/nvcc_environment.h"

static const char *const variables[] = { "NVCC_PREPEND_FLAGS", "NVCC_APPEND_FLAGS", "NVCC_CCBIN",
					 "CPATH", "CPLUS_INCLUDE_PATH" };

void nvcc_environment_list(struct words *ret)
{
	for (size_t i = 0; i < ARRAY_SIZE(variables); i++)
		if (env_value(variables[i]))
			words_add(ret, "%s=%s", variables[i], env_value(variables[i]));
}

void nvcc_environment_clear(struct words *arguments)
{
	for (size_t i = 0; i < ARRAY_SIZE(variables); i++)
		words_add(arguments, "--unset=%s", variables[i]);
}
