/* libcupti.so.13. dlsym() finds CUPTI's functions in the simulated driver, which this needs. */
#include "wire/cupti.h"

int (*const needed)(void) = cuptiFinalize;
