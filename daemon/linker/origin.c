#include "linker/origin.h"

#include <sys/stat.h>

#include "cubin/mangling.h"
#include "linker/line_table.h"

struct origins origins_read(const struct object *object)
{
	CLEANUP(line_table_free) struct line_table table = line_table_read(object);
	struct origins origins = { object, xcalloc(object->section_count, sizeof(char *)),
				   .several = object->cubin.separate };
	for (size_t i = 0; i < table.count; i++) {
		const struct symbol *symbol = &object->symbols[table.items[i].symbol];
		if (symbol->section && !symbol->value && !origins.files[symbol->section])
			origins.files[symbol->section] = TAKE(table.items[i].file);
	}
	for (size_t i = 0; i < object->symbol_count; i++) {
		autofree char *id = file_id_of(object->symbols[i].name);
		if (id && !words_have(&origins.ids, id))
			words_add(&origins.ids, "%s", id);
		origins.several |= is_static_of_rdc(object->symbols[i].name);
	}
	origins.several |= origins.ids.count > 1;
	return origins;
}

void origins_free(struct origins *origins)
{
	for (size_t i = 0; origins->files && i < origins->object->section_count; i++)
		free(origins->files[i]);
	free(origins->files);
	words_free(&origins->ids);
}

static const char *id_in(const struct origins *origins, const char *name)
{
	autofree char *id = file_id_of(name);
	for (size_t i = 0; id && i < origins->ids.count; i++)
		if (!strcmp(origins->ids.items[i], id))
			return origins->ids.items[i];
	return NULL;
}

/* Code can only refer to the internal names of its own file. */
static const char *id_of_references(const struct origins *origins, uint32_t section)
{
	const struct object *object = origins->object;
	const char *id = NULL;
	for (size_t i = 0; section && !id && i < object->relocation_count; i++)
		if (object->relocations[i].section == section)
			id = id_in(origins, object->symbols[object->relocations[i].symbol].name);
	return id;
}

/* Returns the id that matches the file's name, or NULL unless exactly one does. */
static const char *id_of_file(const struct origins *origins, const char *path)
{
	const char *id = NULL;
	for (size_t i = 0; path && i < origins->ids.count; i++) {
		if (!file_id_matches(origins->ids.items[i], path))
			continue;
		if (id)
			return NULL;
		id = origins->ids.items[i];
	}
	return id;
}

struct source_origin origin_of(const struct origins *origins, const char *name)
{
	const struct symbol *symbol =
		&origins->object->symbols[object_symbol(origins->object, name)];
	struct source_origin origin = { origins->files[symbol->section] };
	if (!origins->several) {
		origin.id = origins->ids.count ? *origins->ids.items : NULL;
		return origin;
	}
	origin.id = id_in(origins, symbol->section ? symbol->name : name);
	if (!origin.id)
		origin.id = id_of_references(origins, symbol->section);
	if (!origin.id)
		origin.id = id_of_file(origins, origin.file);
	return origin;
}

uint32_t origin_symbol(const struct origins *origins, struct source_origin origin, const char *name,
		       bool *in_doubt)
{
	const struct object *object = origins->object;
	uint32_t index = object_symbol(object, name), external = 0;
	*in_doubt = false;
	if (!index || !origins->several)
		return index;
	for (uint32_t i = 1; i < object->symbol_count; i++) {
		const struct symbol *symbol = &object->symbols[i];
		if (!symbol->section || symbol->kind == SYMBOL_OTHER ||
		    !same_name(symbol->name, name))
			continue;
		const char *id = id_in(origins, symbol->name);
		if (id && id == origin.id) {
			*in_doubt = false;
			return i;
		}
		if (!id && !external)
			external = i;
		*in_doubt |= id && !origin.id && (!origin.file || file_id_matches(id, origin.file));
	}
	/* A static name does not stand for another file's external one either. */
	if (!external || has_internal_name(name))
		return 0;
	*in_doubt = false;
	return external;
}

unsigned path_fit(const char *recorded, const char *path)
{
	struct stat one, other;
	if (*recorded == '/' && !stat(recorded, &one) && !stat(path, &other))
		return one.st_dev == other.st_dev && one.st_ino == other.st_ino ? PATH_SAME : 0;
	unsigned names = 0;
	size_t a = strlen(recorded), b = strlen(path);
	while (a && b && recorded[a - 1] == path[b - 1]) {
		a--;
		b--;
		names += (!a || recorded[a - 1] == '/') && (!b || path[b - 1] == '/');
	}
	return names;
}
