#include "inspector/variables.h"

#include <inttypes.h>

#include "cubin/object.h"

enum match { MATCH_NONE, MATCH_BARE, MATCH_WHOLE };

struct search {
	const char *name, *bare;
	enum match best;
	struct span found;
	size_t count;
	char *list;
};

static void offer(struct search *search, const char *mangled, uint64_t address, uint64_t size)
{
	autofree char *whole = stable_name(mangled);
	autofree char *bare = bare_name(whole);
	enum match match = !strcmp(mangled, search->name) || !strcmp(whole, search->name)
				   ? MATCH_WHOLE
			   : !strcmp(bare, search->name) ? MATCH_BARE
							 : MATCH_NONE;
	if (!match || match < search->best || address == search->found.start)
		return;
	if (match > search->best) {
		free(TAKE(search->list));
		search->count = 0;
	}
	search->best = match;
	search->found = (struct span){ address, address + size };
	search->count++;
	append_text(&search->list, "\n  %#" PRIx64 "  %" PRIu64 " bytes  %s", address, size, whole);
}

/* Searches the image's bytes for the name, which is far quicker than parsing the image. */
static bool mentions(const struct bytes *image, const char *name)
{
	return memmem(image->data, image->size, name, strlen(name));
}

static struct error *search_module(struct search *search, struct backend *backend,
				   const struct module *module)
{
	CLEANUP(object_free) struct object object = { 0 };
	struct bytes image;
	/* With placements, it takes a request to the agent to find each address. */
	bool relocated = !backend->lists_placements;
	TRY(backend->ops->image(backend, module->info.serial, relocated, &image));
	if (!mentions(&image, search->bare))
		return NULL;
	if (!relocated)
		TRY(backend->ops->image(backend, module->info.serial, true, &image));
	image = bytes_copy(image.data, image.size);
	autofree struct error *unreadable = object_open(&image, &object);
	for (size_t i = 0; !unreadable && i < object.symbol_count; i++) {
		const struct symbol *symbol = &object.symbols[i];
		/* A symbol whose value is still an offset is in shared memory, or is not loaded. */
		if (symbol->kind == SYMBOL_VARIABLE && symbol->section &&
		    symbol->value > UINT32_MAX && symbol->value != UNKNOWN_ADDRESS)
			offer(search, symbol->name, symbol->value, symbol->size);
	}
	return NULL;
}

static struct error *search_program(struct search *search, struct program *program)
{
	for (size_t i = 0; i < program->catalog.module_count; i++) {
		const struct module *module = program->catalog.modules[i];
		autofree struct error *err =
			module->is_redirects ? NULL
					     : search_module(search, program->backend, module);
		if (err && err->code != ERR_MODULE_GONE)
			return TAKE(err);
	}
	for (size_t i = 0; i < program->patches.count; i++) {
		const struct binding *own = patch_binding(&program->patches.items[i]);
		for (size_t v = 0; own && v < own->variable_count; v++)
			offer(search, own->variables[v].name, own->variables[v].address,
			      own->variables[v].size);
	}
	if (search->count > 1)
		return error_new(ERR_AMBIGUOUS,
				 "%zu variables are called '%s'; give the address of one:%s",
				 search->count, search->name, search->list);
	return search->count
		       ? NULL
		       : error_new(ERR_NO_VARIABLE,
				   "no loaded module has a variable '%s'; give the name of a "
				   "__device__, __constant__ or "
				   "__managed__ one, an address, shared[OFFSET] or a register",
				   search->name);
}

struct error *variable_find(struct program *program, const char *name, struct span *ret)
{
	autofree char *bare = bare_name(name);
	struct search search = { name + (starts_with(name, "::") ? 2 : 0), bare };
	struct error *err = search_program(&search, program);
	free(search.list);
	*ret = search.found;
	return err;
}
