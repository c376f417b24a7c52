/* A subject is what a replacement replaces: a kernel or a device function. */
#pragma once

#include "engine/program.h"

struct subject {
	struct module *module;
	const char *name;	   /* mangled; owned by the catalog */
	struct function *function; /* NULL when only kernels have copies of it */
	const char *instance;	   /* as in struct variant: a template instantiation */
};

/*
 * Stand-in functions that let a search by name find the device functions that exist only as copies
 * inside kernels. Each such function has one stand-in per module.
 */
struct copies {
	struct function *items;
	size_t count;
};

struct copies copies_list(const struct catalog *catalog);
void copies_free(struct copies *copies);

/* Takes a function of the catalog, or a stand-in. */
struct subject subject_of(struct function *function);

/*
 * Finds a loaded subject by text in the syntax of location_find(). Unless *is_exact is set, the
 * text may equally mean any other subject with the same name.
 */
struct error *subject_find(const struct catalog *catalog, const char *text, struct subject *ret,
			   bool *is_exact);

/* Returns the subject's address, or that of a loaded copy if it has no section of its own. */
uint64_t subject_address(const struct subject *subject);

/* Returns the patch that currently replaces the subject, or NULL. */
const struct patch *subject_patch(const struct patch_list *patches, const struct subject *subject);

bool subject_is_kernel(const struct subject *subject);
