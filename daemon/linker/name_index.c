#include "linker/name_index.h"

static struct named *add(struct name_index *index, const char *mangled, const char *demangled)
{
	struct named *item = APPEND(index->items, index->count);
	*item = (struct named){ xstrdup(mangled), without_inline_namespaces(demangled),
				bare_name(demangled), .order = index->count };
	return item;
}

struct named *name_index_add(struct name_index *index, const char *mangled, bool is_kernel)
{
	autofree char *demangled = demangle(mangled);
	struct named *item = add(index, mangled, demangled);
	item->is_kernel = is_kernel;
	return item;
}

static int compare_names(const struct named *item, const char *bare, const char *stable)
{
	int order = strcmp(item->bare, bare);
	return order || !stable ? order : strcmp(item->stable, stable);
}

static int compare(const void *one, const void *other)
{
	const struct named *a = one, *b = other;
	int order = compare_names(a, b->bare, b->stable);
	return order ? order : (a->order > b->order) - (a->order < b->order);
}

void name_index_sort(struct name_index *index)
{
	if (index->count)
		qsort(index->items, index->count, sizeof *index->items, compare);
}

void name_index_free(struct name_index *index)
{
	for (size_t i = 0; i < index->count; i++) {
		free(index->items[i].mangled);
		free(index->items[i].stable);
		free(index->items[i].bare);
	}
	free(index->items);
	*index = (struct name_index){ 0 };
}

struct name_index name_index_of(const struct catalog *catalog, const char *bare)
{
	CLEANUP(copies_free) struct copies copies = copies_list(catalog);
	struct name_index index = { 0 };
	for (size_t i = 0; i < catalog->function_count + copies.count; i++) {
		struct function *function = i < catalog->function_count
						    ? catalog->functions[i]
						    : &copies.items[i - catalog->function_count];
		if (bare && !strstr(function->elf.name, bare))
			continue;
		struct named *item = add(&index, function->elf.name, function_demangled(function));
		item->subject = subject_of(function);
		item->is_kernel = function->elf.is_kernel;
		item->loaded = function->loaded;
	}
	name_index_sort(&index);
	return index;
}

/* Binary search for the first item whose compare_names() is at least `least`. */
static const struct named *bound(const struct name_index *index, const char *bare,
				 const char *stable, int least)
{
	size_t low = 0;
	for (size_t high = index->count; low < high;) {
		size_t middle = (low + high) / 2;
		if (compare_names(&index->items[middle], bare, stable) < least)
			low = middle + 1;
		else
			high = middle;
	}
	return index->count ? &index->items[low] : NULL;
}

struct name_range name_index_find(const struct name_index *index, const char *bare,
				  const char *stable)
{
	return (struct name_range){ bound(index, bare, stable, 0), bound(index, bare, stable, 1) };
}

const struct named *name_index_like(const struct name_index *index, const struct named *like)
{
	struct name_range range = name_index_find(index, like->bare, like->stable);
	return range.begin != range.end ? range.begin : NULL;
}
