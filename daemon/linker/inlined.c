#include "linker/inlined.h"

#include "base/words.h"
#include "engine/object.h"

/* Of DWARF's line programs. NVIDIA's own operation has a context and the offset of a name. */
enum { EXTENDED = 0, FIXED_ADVANCE = 9, SET_ADDRESS = 2, INLINED_CALL = 0x90 };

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
	for (int shift = 0; byte & 0x80 && shift < 35; shift += 7)
		value |= ((byte = take(cursor, 1)) & 0x7f) << shift;
	return value;
}

struct search {
	const struct object *object;
	const char *text;
	uint32_t lines;
	struct words *kernels;
};

static bool is_wanted(const struct search *search, uint64_t offset)
{
	const struct section *names =
		&search->object->sections[object_section(search->object, ".debug_str", 0)];
	if (!names->data || offset >= names->size)
		return false;
	autofree char *mangled = xstrndup((const char *)names->data + offset, names->size - offset);
	autofree char *plain = stable_name(mangled);
	autofree char *own = bare_name(plain);
	autofree char *wanted = bare_name(search->text);
	return !strcmp(own, wanted) || !strcmp(mangled, search->text);
}

static const char *function_at(const struct search *search, uint64_t offset)
{
	const struct relocation *found = object_relocation(search->object, search->lines, offset);
	return found ? search->object->symbols[found->symbol].name : NULL;
}

static void read_program(const struct search *search, struct cursor unit)
{
	const char *function = NULL;
	unit.at += 2;
	uint64_t header = take(&unit, 4), start = unit.at + header;
	unit.at += 4;
	uint64_t first_special = take(&unit, 1), lengths = unit.at;
	for (unit.at = start; unit.at < unit.end;) {
		uint64_t operation = take(&unit, 1);
		if (operation == FIXED_ADVANCE) {
			unit.at += 2;
		} else if (operation != EXTENDED) {
			struct cursor table = { unit.data, lengths + operation - 1, unit.end };
			for (uint64_t left = operation < first_special ? take(&table, 1) : 0;
			     left--;)
				take_number(&unit);
		} else {
			uint64_t length = take_number(&unit), next = unit.at + length,
				 kind = take(&unit, 1);
			if (kind == SET_ADDRESS)
				function = function_at(search, unit.at);
			autofree char *name = kind == INLINED_CALL && function &&
							      take_number(&unit) &&
							      is_wanted(search, take_number(&unit))
						      ? demangle(function)
						      : NULL;
			if (name && !words_have(search->kernels, name))
				words_add(search->kernels, "%s", name);
			unit.at = next;
		}
	}
}

static struct error *search_module(struct program *program, const struct module *module,
				   const char *text, struct words *kernels)
{
	CLEANUP(object_free) struct object object = { 0 };
	struct bytes image;
	TRY(program_copy_image(program, module, &image));
	TRY(object_open(&image, &object));
	struct search search = { &object, text, object_section(&object, ".debug_line", 0),
				 kernels };
	const struct section *lines = &object.sections[search.lines];
	for (struct cursor all = { lines->data, 0, lines->data ? lines->size : 0 };
	     all.at < all.end;) {
		uint64_t length = take(&all, 4);
		read_program(&search,
			     (struct cursor){ all.data, all.at, MIN(all.at + length, all.end) });
		all.at += length;
	}
	return NULL;
}

struct error *inlined_explain(struct program *program, const char *text)
{
	enum { MOST_SHOWN = 12 };
	CLEANUP(words_free) struct words kernels = { 0 };
	autofree char *list = NULL;
	for (size_t i = 0; i < program->catalog.module_count; i++)
		free(search_module(program, program->catalog.modules[i], text, &kernels));
	for (size_t i = 0; i < MIN(kernels.count, MOST_SHOWN); i++)
		append_text(&list, "\n  %.400s", kernels.items[i]);
	if (kernels.count > MOST_SHOWN)
		append_text(&list, "\n  and %zu more", kernels.count - MOST_SHOWN);
	return list ? error_new(ERR_NO_KERNEL,
				"%s was inlined, and has no code of its own; replace these "
				"instead:%s",
				text, list)
		    : NULL;
}
