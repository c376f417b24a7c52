#include "linker/inlined.h"

#include "linker/line_table.h"

static bool has_inlined(const struct function_lines *function, const char *text)
{
	autofree char *wanted = bare_name(text);
	for (size_t i = 0; i < function->inlined.count; i++) {
		const char *mangled = function->inlined.items[i];
		autofree char *plain = strstr(mangled, wanted) ? demangle(mangled) : NULL;
		autofree char *own = plain ? bare_name(plain) : NULL;
		if ((own && !strcmp(own, wanted)) || !strcmp(mangled, text))
			return true;
	}
	return false;
}

static struct error *search_module(struct snapshot *snapshot, const struct module *module,
				   const char *text, struct words *kernels)
{
	CLEANUP(object_free) struct object object = { 0 };
	struct bytes image;
	TRY(snapshot_image(snapshot, module, false, &image));
	image = bytes_copy(image.data, image.size);
	TRY(object_open(&image, &object));
	CLEANUP(line_table_free) struct line_table table = line_table_read(&object);
	for (size_t i = 0; i < table.count; i++) {
		autofree char *name = has_inlined(&table.items[i], text)
					      ? demangle(object.symbols[table.items[i].symbol].name)
					      : NULL;
		if (name && !words_have(kernels, name))
			words_add(kernels, "%s", name);
	}
	return NULL;
}

struct error *inlined_explain(struct snapshot *snapshot, const char *text)
{
	enum { MOST_SHOWN = 12 };
	CLEANUP(words_free) struct words kernels = { 0 };
	autofree char *list = NULL;
	for (size_t i = 0; i < snapshot->catalog.module_count; i++)
		if (snapshot->catalog.modules[i]->function_count)
			free(search_module(snapshot, snapshot->catalog.modules[i], text, &kernels));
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
