/* Hashes that tell whether two cubins have the same function. */
#pragma once

#include "cubin/object.h"
#include "engine/catalog.h"

/*
 * Hashes a function's code, what the code refers to, and with `deep`, the callees that have
 * sections of their own. Equivalent functions may hash differently, but different functions never
 * hash the same.
 */
struct digest fingerprint_of(const struct object *object, uint32_t section, bool deep);

/*
 * A hash that is equal for a function that two modules have from one definition, even if they place
 * their variables differently. For a function with no section of its own, it covers the first copy.
 */
struct digest fingerprint_across_modules(const struct object *object, const char *name);
