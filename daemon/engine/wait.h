/*
 * Patches that wait for their kernels. A waiting patch has neither hunks nor bindings. Each loaded
 * copy of its kernels gets an ordinary patch, whose parent is the waiting patch.
 */
#pragma once

#include "engine/id_list.h"
#include "engine/program.h"

/* Whether the entry knows its kernel only by a name as people type it. */
static inline bool entry_is_by_name(const struct patchset_entry *entry)
{
	return !entry->size;
}

/* The program's functions with the entry's name, loaded or not. The caller frees the array. */
size_t entry_list_namesakes(const struct patchset_entry *entry, const struct catalog *catalog,
			    struct function ***ret);

/* A loaded function that has the name of one of a waiting patch's entries. */
struct loaded_copy {
	struct function *function;
	/*
	 * Borrows the entries that match the function's code too, each with `only` set to the
	 * function's address.
	 */
	struct patchset set;
};

void loaded_copy_free(struct loaded_copy *loaded_copy);

/*
 * Within a command: finds a loaded copy for which the waiting patch has no outcome yet, or leaves
 * *ret empty.
 */
struct error *wait_find_copy(const struct wait *wait, struct program *program,
			     struct loaded_copy *ret);

/*
 * Whether wait_find_copy() would find a copy for any waiting patch, in the catalog as the last
 * command left it.
 */
bool waits_have_unmet(const struct program *program);

/*
 * Returns an outcome for the copy, with no patch yet. Sets its `failure` if the function's code
 * matches no entry.
 */
struct wait_outcome loaded_copy_as_outcome(const struct loaded_copy *loaded_copy);

struct copy_id copy_id_of(const struct function *function);
struct wait_outcome *wait_find_outcome(const struct wait *wait, const struct copy_id *copy);

/* Calls wait_add_outcome(), and records the outcome in the journal. */
void wait_note(struct program *program, struct patch *patch, struct wait_outcome outcome);

/* Drops the outcomes whose modules have gone, apart from the latest failure. */
void wait_prune(struct wait *wait, const struct catalog *catalog);

/* Whether a newer waiting patch for `set` takes the place of `wait`. */
bool wait_is_superseded(const struct wait *wait, const struct patchset *set);

/* A part of the mangled name of each kernel that a patch waits for, each with its NUL. */
struct bytes waits_list_names(const struct patch_list *patches);

size_t waits_count(const struct patch_list *patches);

/*
 * Within a command: lists the chosen patches, and the patches still in place whose parent is a
 * chosen waiting patch. The caller frees the ids.
 */
struct error *waits_add_bound(struct program *program, const struct id_list *chosen,
			      struct id_list *ret);

/* Adds the entries of the chosen waiting patches, unless the set has a patch of those kernels. */
void waits_export(const struct patch_list *patches, const struct id_list *chosen,
		  struct patchset *set);
