/* A copy of a program's modules and patches, from which a change is built without the lock. */
#pragma once

#include "engine/lock.h"

/* Starts as { lock }. */
struct snapshot {
	struct program_lock *lock;
	struct catalog catalog;
	struct patch_list patches; /* without those that are gone */
	struct module_images {
		struct bytes compiled, relocated; /* empty until they are fetched */
	} * images;				  /* of each module of the catalog */
	size_t image_count;
	bool redirects; /* a copy of the backend's `redirects` */
};

void snapshot_free(struct snapshot *snapshot);

/* These two need the lock, and copy the program as the last command has left it. The
 * modules that redirects have loaded are left out. */
void snapshot_add_patches(struct snapshot *snapshot);
void snapshot_add_all(struct snapshot *snapshot);

/* Needs the lock. Returns the snapshot's copy of a module, which is added if it is missing. */
struct module *snapshot_add_module(struct snapshot *snapshot, const struct module *module);

/* Calls snapshot_add_module() for the function's module, and returns the function's copy. */
struct function *snapshot_add_function(struct snapshot *snapshot, const struct function *function);

/* Within a command: fetches both images of one of the snapshot's modules. */
struct error *snapshot_fetch(struct snapshot *snapshot, const struct module *module);

/*
 * Returns a module's image, which the snapshot owns. If the image has not been fetched, this takes
 * the lock for a command of its own, and then releases the lock.
 */
struct error *snapshot_image(struct snapshot *snapshot, const struct module *module, bool relocated,
			     struct bytes *ret);

/* Within a command: fails unless the program has the module as it was, with the same replacements.
 */
struct error *snapshot_check(const struct snapshot *snapshot, const struct module *module);
