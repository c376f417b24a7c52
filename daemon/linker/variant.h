/* The variant of a build that suits a resident module. */
#pragma once

#include "compiler/build.h"
#include "engine/catalog.h"

/* How the module's own kernels were compiled. */
struct variant variant_of(const struct module *module);
