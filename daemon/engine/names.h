/* Finding functions and places in them by what people type. */
#pragma once

#include "engine/catalog.h"

struct location {
	struct function *function;
	uint64_t offset;
};

/*
 * Takes NAME, ADDRESS, NAME+OFFSET or ADDRESS+OFFSET. A name is the mangled one, the demangled one
 * with or without namespaces, ABI tags, template arguments and parameters, a part, or a pattern. Of
 * the closest kind of match, a loaded function beats those that are not. The place lies inside a
 * loaded function. Of several variants with that name, it takes the one that has been launched, if
 * just one has. The name of a redirected kernel leads to its new kernel, and so does
 * that one's own whole name, unless the program has loaded a function by that.
 */
struct error *location_find(const struct catalog *catalog, const char *text, struct location *ret);

/* A pattern with * or ?, or else a part of a name. Letter case is ignored. */
bool function_matches(struct function *function, const char *pattern);

/* Whether the text is its whole name in one of those forms, and so no part or pattern. */
bool function_is_named(struct function *function, const char *text);

/* Finds one of the functions by a name, as location_find() does. */
struct error *function_find(struct function *const *functions, size_t function_count,
			    const char *text, struct function **ret);

/* Likewise, but of several with the same name it gives the first. */
struct error *function_find_any(struct function *const *functions, size_t function_count,
				const char *text, struct function **ret);

/* Fails unless those that the text has found are copies of one kernel. */
struct error *functions_check_one_name(const char *text, struct function **found, size_t count);
