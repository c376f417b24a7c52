/* The kernels and device functions of a program or of a file, sorted by name. */
#pragma once

#include "linker/subjects.h"

struct named {
	char *mangled, *stable, *bare; /* as stable_name() and bare_name() give them */
	bool is_kernel;
	/* Of a program's. */
	struct subject subject;
	bool loaded;
	/* Of a file's: it is an instance of a template that the file itself does not use. */
	bool added;
	/* Of a file's: it stands for a resident kernel with another signature, and has its
	 * `stable`. */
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

/* name_index_sort() is owed before the next search. */
struct named *name_index_add(struct name_index *index, const char *mangled, bool is_kernel);
void name_index_sort(struct name_index *index);
void name_index_free(struct name_index *index);

/*
 * Loaded or not. It lasts until the catalog's next refresh. With a bare name, it may leave out all
 * that have another.
 */
struct name_index name_index_of(const struct catalog *catalog, const char *bare);

/* Those with the bare name, and unless it is NULL, with the stable name. */
struct name_range name_index_find(const struct name_index *index, const char *bare,
				  const char *stable);

/* The first with the names of `like`, or NULL. */
const struct named *name_index_like(const struct name_index *index, const struct named *like);
