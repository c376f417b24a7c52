/* Telling whether a function of one cubin is that of another. */
#pragma once

#include "engine/catalog.h"
#include "engine/object.h"

/*
 * Covers its code, what that refers to, and with `deep`, the functions that have sections of their
 * own. It may differ for functions that do the same, but not the other way round.
 */
struct digest fingerprint_of(const struct object *object, uint32_t section, bool deep);
