/* A dialect on disk. It can always be learned again, so a file that does not fit is ignored. */
#pragma once

#include "sass/dialect.h"

void cache_load(struct dialect *dialect);
void cache_save(const struct dialect *dialect);
