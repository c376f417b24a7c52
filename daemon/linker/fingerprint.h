/* Telling whether a function of one cubin is that of another. */
#pragma once

#include "cubin/object.h"
#include "engine/catalog.h"

/*
 * Covers its code, what that refers to, and with `deep`, the functions that have sections of their
 * own. It may differ for functions that do the same, but not the other way round.
 */
struct digest fingerprint_of(const struct object *object, uint32_t section, bool deep);

/*
 * The same for a function that two modules have from one definition, although they place their
 * variables otherwise. Of a function with no section of its own, it covers the first copy.
 */
struct digest fingerprint_across_modules(const struct object *object, const char *name);
