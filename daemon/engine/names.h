/* Finding functions and places in them by what people type. */
#pragma once

#include "engine/catalog.h"

struct location {
	struct function *function;
	uint64_t offset;
};

/*
 * Resolves NAME, ADDRESS, NAME+OFFSET or ADDRESS+OFFSET to a place inside a loaded function. NAME
 * is a mangled name, a demangled name (with or without namespaces, ABI tags, template arguments and
 * parameters), a part of a name, or a pattern. Within the closest kind of match, a loaded function
 * wins over unloaded ones. If several variants have the name and exactly one has been launched,
 * that variant wins. The name of a redirected kernel leads to its new kernel. The new kernel's own
 * whole name leads there too, unless the program has loaded a function of that name.
 */
struct error *location_find(const struct catalog *catalog, const char *text, struct location *ret);

/* Whether the function matches a pattern with * or ?, or a part of a name. Ignores letter case. */
bool function_matches(struct function *function, const char *pattern);

/*
 * Whether the text is the function's whole name, in a form that location_find() accepts, and not
 * just a part or a pattern.
 */
bool function_is_named(struct function *function, const char *text);

/* Finds one of the functions by a name, as location_find() does. */
struct error *function_find(struct function *const *functions, size_t function_count,
			    const char *text, struct function **ret);

/* Like function_find(), but returns the first of several functions with the same name. */
struct error *function_find_any(struct function *const *functions, size_t function_count,
				const char *text, struct function **ret);

/* Fails unless the functions in `found`, which matched `text`, are copies of one kernel. */
struct error *functions_check_one_name(const char *text, struct function **found, size_t count);
