/*
 * Patches that wait for their kernels. Such a patch has neither hunks nor bindings. Each copy of a
 * kernel that it meets gets an ordinary patch, whose parent it is.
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
	struct patchset set; /* borrows the entries that have its code too, each for it alone */
};

void loaded_copy_free(struct loaded_copy *loaded_copy);

/* Within a command: finds one that the patch has not met, or leaves *ret empty. */
struct error *wait_find_copy(const struct wait *wait, struct program *program,
			     struct loaded_copy *ret);

/* Whether any waiting patch would find one, as the last command has left the catalog. */
bool waits_have_unmet(const struct program *program);

/* With no patch, and with a failure if the function has other code. */
struct meeting loaded_copy_as_meeting(const struct loaded_copy *loaded_copy);

struct copy_id copy_id_of(const struct function *function);
struct meeting *wait_find_meeting(const struct wait *wait, const struct copy_id *copy);

/* Likewise, in the journal too. */
void wait_note(struct program *program, struct patch *patch, struct meeting meeting);

/* Forgets the copies whose modules have gone, apart from the latest failure. */
void wait_prune(struct wait *wait, const struct catalog *catalog);

/* Whether a newer waiting patch for `set` takes the place of that one. */
bool wait_is_superseded(const struct wait *wait, const struct patchset *set);

/* A part of the mangled name of each kernel that a patch waits for, each with its NUL. */
struct bytes waits_list_names(const struct patch_list *patches);

size_t waits_count(const struct patch_list *patches);

/*
 * Within a command: the chosen patches, and those in place that the waiting ones among them have
 * bound. The caller frees the ids.
 */
struct error *waits_add_bound(struct program *program, const struct id_list *chosen,
			      struct id_list *ret);

/* Adds the entries of the chosen waiting patches, unless the set has a patch of those kernels. */
void waits_export(const struct patch_list *patches, const struct id_list *chosen,
		  struct patchset *set);
