/* What can be replaced: kernels, and device functions. */
#pragma once

#include "engine/program.h"

struct subject {
	struct module *module;
	const char *name;	   /* mangled; the catalog's */
	struct function *function; /* NULL when only kernels have copies of it */
	const char *instance;	   /* as in struct variant: what makes the file define it */
};

/* Stand-ins through which the copies of a function take part in a search by name: one a module. */
struct copies {
	struct function *items;
	size_t count;
};

struct copies copies_list(const struct catalog *catalog);
void copies_free(struct copies *copies);

/* Takes a function of the catalog, or a stand-in. */
struct subject subject_of(struct function *function);

/*
 * By what people type, as location_find() takes it. It is loaded. Unless *is_exact is set, the text
 * may as well stand for any other with the same name.
 */
struct error *subject_find(const struct catalog *catalog, const char *text, struct subject *ret,
			   bool *is_exact);

/* That of a loaded copy, for one that has no section of its own. */
uint64_t subject_address(const struct subject *subject);

/* The replacement of it that is in place, or NULL. */
const struct patch *subject_patch(const struct patch_list *patches, const struct subject *subject);

bool subject_is_kernel(const struct subject *subject);
