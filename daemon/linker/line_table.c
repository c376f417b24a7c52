#include "linker/line_table.h"

/* The operations of a line program. */
enum { EXTENDED = 0, COPY = 1, SET_FILE = 4, FIXED_ADVANCE = 9 };
/* Extended operations. INLINED_CALL is NVIDIA's own, and has a context and the offset of a name. */
enum { END_SEQUENCE = 1, SET_ADDRESS = 2, INLINED_CALL = 0x90 };

struct cursor {
	const uint8_t *data;
	uint64_t at, end;
};

static uint64_t take(struct cursor *cursor, size_t size)
{
	uint64_t value = 0;
	if (cursor->at + size <= cursor->end)
		memcpy(&value, cursor->data + cursor->at, size);
	cursor->at += size;
	return value;
}

static uint64_t take_number(struct cursor *cursor)
{
	uint64_t value = 0, byte = 0x80;
	for (int shift = 0; byte & 0x80; shift += 7) {
		byte = take(cursor, 1);
		value |= shift < 35 ? (byte & 0x7f) << shift : 0;
	}
	return value;
}

/* Returns "" at the end of a list or of the data. */
static const char *take_string(struct cursor *cursor)
{
	if (cursor->at >= cursor->end ||
	    !memchr(cursor->data + cursor->at, 0, cursor->end - cursor->at))
		return "";
	const char *text = (const char *)cursor->data + cursor->at;
	cursor->at += strlen(text) + 1;
	return text;
}

struct reader {
	const struct object *object;
	struct relocation *relocations; /* those of .debug_line, sorted by offset */
	size_t relocation_count;
	struct cursor names;
	struct line_table table;
	/* The state of the compilation unit that is being read. */
	struct words files;
	uint64_t file;
	struct function_lines *function;
};

static int by_offset(const void *one, const void *other)
{
	const struct relocation *a = one, *b = other;
	return (a->offset > b->offset) - (a->offset < b->offset);
}

static void read_files(struct reader *reader, struct cursor *unit)
{
	CLEANUP(words_free) struct words folders = { 0 };
	words_cut(&reader->files, 0);
	for (const char *name; *(name = take_string(unit));)
		words_add(&folders, "%s", name);
	for (const char *name; *(name = take_string(unit));) {
		uint64_t folder = take_number(unit) - 1;
		take_number(unit); /* the file's modification time */
		take_number(unit); /* the file's size */
		if (folder < folders.count && *name != '/')
			words_add(&reader->files, "%s/%s", folders.items[folder], name);
		else
			words_add(&reader->files, "%s", name);
	}
}

static void start_function(struct reader *reader, uint64_t offset)
{
	const struct relocation *found =
		reader->relocation_count
			? bsearch(&(struct relocation){ .offset = offset }, reader->relocations,
				  reader->relocation_count, sizeof *found, by_offset)
			: NULL;
	reader->function = found ? APPEND(reader->table.items, reader->table.count) : NULL;
	if (found)
		reader->function->symbol = found->symbol;
}

static void add_row(const struct reader *reader)
{
	if (reader->function && !reader->function->file && reader->file - 1 < reader->files.count)
		reader->function->file = xstrdup(reader->files.items[reader->file - 1]);
}

static void read_extended(struct reader *reader, struct cursor *unit)
{
	uint64_t length = take_number(unit), next = unit->at + length, kind = take(unit, 1);
	if (kind == END_SEQUENCE)
		reader->file = 1;
	if (kind == SET_ADDRESS)
		start_function(reader, unit->at);
	if (kind == INLINED_CALL && reader->function && take_number(unit)) {
		reader->names.at = take_number(unit);
		const char *name = take_string(&reader->names);
		if (*name && !words_have(&reader->function->inlined, name))
			words_add(&reader->function->inlined, "%s", name);
	}
	unit->at = next;
}

static void read_unit(struct reader *reader, struct cursor unit)
{
	unit.at += 2;
	uint64_t header = take(&unit, 4), start = unit.at + header;
	unit.at += 4;
	uint64_t first_special = take(&unit, 1), lengths = unit.at;
	unit.at += first_special - 1;
	read_files(reader, &unit);
	reader->function = NULL;
	reader->file = 1;
	for (unit.at = start; unit.at < unit.end;) {
		uint64_t operation = take(&unit, 1);
		struct cursor table = { unit.data, lengths + operation - 1, unit.end };
		if (operation == EXTENDED)
			read_extended(reader, &unit);
		else if (operation == COPY || operation >= first_special)
			add_row(reader);
		else if (operation == SET_FILE)
			reader->file = take_number(&unit);
		else if (operation == FIXED_ADVANCE)
			unit.at += 2;
		else
			for (uint64_t left = take(&table, 1); left--;)
				take_number(&unit);
	}
}

static struct cursor cursor_of(const struct object *object, uint32_t section)
{
	const uint8_t *data = object->sections[section].data;
	return (struct cursor){ data, 0, data ? object->sections[section].size : 0 };
}

struct line_table line_table_read(const struct object *object)
{
	uint32_t lines = object_section(object, ".debug_line", 0);
	struct reader reader = { object, .names = cursor_of(
						 object, object_section(object, ".debug_str", 0)) };
	for (size_t i = 0; lines && i < object->relocation_count; i++)
		if (object->relocations[i].section == lines)
			*APPEND(reader.relocations, reader.relocation_count) =
				object->relocations[i];
	if (reader.relocation_count)
		qsort(reader.relocations, reader.relocation_count, sizeof *reader.relocations,
		      by_offset);
	for (struct cursor all = cursor_of(object, lines); all.at < all.end;) {
		uint64_t length = take(&all, 4);
		read_unit(&reader,
			  (struct cursor){ all.data, all.at, MIN(all.at + length, all.end) });
		all.at += length;
	}
	free(reader.relocations);
	words_free(&reader.files);
	return reader.table;
}

void line_table_free(struct line_table *table)
{
	for (size_t i = 0; i < table->count; i++) {
		free(table->items[i].file);
		words_free(&table->items[i].inlined);
	}
	free(table->items);
}
