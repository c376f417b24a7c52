#include "base/random.h"

#include <sys/random.h>

struct error *random_fill(void *bytes, size_t size)
{
	if (getrandom(bytes, size, 0) != (ssize_t)size)
		return error_new(ERR_INTERNAL,
				 "getrandom() gave no random numbers; please report this");
	return NULL;
}
