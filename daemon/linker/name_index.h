/* The kernels and device functions of a program or of a file, sorted by name. */
#pragma once

#include "linker/subjects.h"

struct named {
	char *mangled, *stable, *bare; /* as stable_name() and bare_name() give them */
	bool is_kernel;
	/* These two are set only in a program's index. */
	struct subject subject;
	bool loaded;
	/* In a file's index: the item is a template instance that the file itself does not use. */
	bool added;
	/*
	 * In a file's index: the item replaces a resident kernel with another signature, and has
	 * that kernel's `stable` name.
	 */
	bool succeeds;
	size_t order;
};

struct name_index {
	struct named *items;
	size_t count;
};

struct name_range {
	const struct named *begin, *end;
};

/* Call name_index_sort() before the next search. */
struct named *name_index_add(struct name_index *index, const char *mangled, bool is_kernel);
void name_index_sort(struct name_index *index);
void name_index_free(struct name_index *index);

/*
 * Indexes the catalog's functions, loaded or not. The index is valid until the catalog's next
 * refresh. If `bare` is not NULL, functions with another bare name may be left out.
 */
struct name_index name_index_of(const struct catalog *catalog, const char *bare);

/* Finds the items with the bare name and, unless `stable` is NULL, with that stable name. */
struct name_range name_index_find(const struct name_index *index, const char *bare,
				  const char *stable);

/* Returns the first item with the same names as `like`, or NULL. */
const struct named *name_index_like(const struct name_index *index, const struct named *like);
