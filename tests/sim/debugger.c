/* The part of the simulated driver that has to lie in libcudadebugger.so.1. */
#include <stdbool.h>

bool describe_module(int (*read_size)(const void *), const void *image);

bool describe_module(int (*read_size)(const void *), const void *image)
{
	return read_size(image) == 0;
}
