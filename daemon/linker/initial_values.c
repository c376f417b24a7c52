#include "linker/initial_values.h"

#include <ctype.h>
#include <inttypes.h>

#include "compiler/ptx.h"

struct value {
	const struct object *object;
	const struct symbol *symbol;
};

static uint8_t byte_at(const uint8_t *data, uint64_t offset)
{
	return data ? data[offset] : 0;
}

/* Names what each address in the value points to, in the order of the relocations. */
static char *targets_of(struct value value)
{
	const struct object *object = value.object;
	char *text = NULL;
	for (const struct relocation *item = object->relocations;
	     item < object->relocations + object->relocation_count; item++) {
		const struct symbol *target = &object->symbols[item->symbol];
		if (item->section != value.symbol->section ||
		    item->offset - value.symbol->value >= value.symbol->size)
			continue;
		const uint8_t *data =
			is_literal(target->name) ? object_value(object, target) : NULL;
		autofree char *name =
			data ? hex_format(data, target->size) : stable_name(target->name);
		append_text(&text, "%s+%" PRId64 " ", name, item->addend);
	}
	return text;
}

/* Finds the range of bytes that differ, within the size of the smaller value. */
static struct span find_change(struct value old, struct value new)
{
	const uint8_t *a = object_value(old.object, old.symbol),
		      *b = object_value(new.object, new.symbol);
	struct span change = { 0 };
	for (uint64_t at = 0; (a || b) && at < MIN(old.symbol->size, new.symbol->size); at++)
		if (byte_at(a, at) != byte_at(b, at))
			change = (struct span){ change.end ? change.start : at, at + 1 };
	return change;
}

/* Formats the command that gives the variable its new value. A long value is left to the user. */
static char *poke_command(const char *name, struct value value, struct span change)
{
	enum { MOST_VALUES = 16 };
	const uint8_t *data = object_value(value.object, value.symbol);
	uint64_t width = value.symbol->size % 4 ? 1 : 4, start = change.start / width * width;
	if (change.end - start > MOST_VALUES * width)
		return xasprintf("cudaliv poke '%s' VALUE...", name);
	char *text = xasprintf("cudaliv poke '%s", name);
	if (start)
		append_text(&text, "+%" PRIu64, start);
	append_text(&text, ":x%" PRIu64 "'", 8 * width);
	for (uint64_t at = start; at < change.end; at += width) {
		uint32_t number = 0;
		if (data)
			memcpy(&number, data + at, width);
		append_text(&text, " 0x%x", number);
	}
	return text;
}

static void compare(struct project *project, struct value old, struct value new)
{
	autofree char *before = targets_of(old);
	autofree char *after = targets_of(new);
	struct span change = find_change(old, new);
	if (!change.end && !strcmp(before ? before : "", after ? after : ""))
		return;
	autofree char *name = stable_name(new.symbol->name);
	autofree char *how = after || !change.end ? xasprintf("cudaliv poke '%s' VALUE...", name)
						  : poke_command(name, new, change);
	project_warn(project,
		     "%s keeps the value that it has in the program, not its new initial one; set "
		     "that with %s",
		     name, how);
}

/* A variable that a replacement has brought started with the value in that patch's cubin. */
static struct error *compare_with_patches(struct project *project, const struct module *module,
					  struct value new)
{
	const struct patch_list *patches = &project->snapshot.patches;
	for (const struct patch *patch = patches->items; patch < patches->items + patches->count;
	     patch++) {
		for (size_t i = 0;
		     patch_replaces_in(patch, module) && i < patch_binding(patch)->variable_count;
		     i++) {
			const struct variable *variable = &patch_binding(patch)->variables[i];
			if (variable->size != new.symbol->size ||
			    !same_name(variable->name, new.symbol->name))
				continue;
			const struct bytes *cubin = &patch->replacement->cubin;
			struct bytes image = bytes_copy(cubin->data, cubin->size);
			CLEANUP(object_free) struct object object = { 0 };
			TRY(object_open(&image, &object));
			uint32_t index = object_symbol(&object, variable->name);
			if (index)
				compare(project, (struct value){ &object, &object.symbols[index] },
					new);
			return NULL;
		}
	}
	return NULL;
}

static bool points_to_function(const struct ptx *ptx, const struct ptx_item *item)
{
	autofree char *value =
		xstrndup(item->text + item->head, (size_t)(item->length - item->head));
	for (const char *at = value; *at; at += ptx_token(at)) {
		autofree char *word = isalpha((uint8_t)*at) || *at == '_'
					      ? xstrndup(at, (size_t)ptx_token(at))
					      : NULL;
		const struct ptx_item *target = word ? ptx_find(ptx, word) : NULL;
		if (target && target->kind == PTX_FUNCTION)
			return true;
	}
	return false;
}

/*
 * A variable that the file only declares has been given a stand-in. Without -rdc or a table, a
 * pointer to a function is an offset that moves with the code, and pointers_check() checks such
 * pointers.
 */
static bool has_own_value(const struct product *product, const struct ptx *ptx,
			  const struct symbol *symbol)
{
	const struct ptx_item *item = ptx_find(ptx, symbol->name);
	if (!item)
		return !product->ptx;
	return item->defined && (product->variant.separate || product->variant.tabled ||
				 !points_to_function(ptx, item));
}

static bool is_variable(const struct object *object, const struct symbol *symbol)
{
	return symbol->kind == SYMBOL_VARIABLE && symbol->section && !is_literal(symbol->name) &&
	       !starts_with(object->sections[symbol->section].name, ".nv.shared");
}

static struct error *compare_all(struct project *project,
				 const struct resident_module *resident_module,
				 struct source_origin origin, const struct product *product)
{
	const struct object *object = &product->object;
	CLEANUP(ptx_free) struct ptx ptx = ptx_parse(product->ptx ? product->ptx : "");
	for (const struct symbol *symbol = object->symbols;
	     symbol < object->symbols + object->symbol_count; symbol++) {
		if (!is_variable(object, symbol) || !has_own_value(product, &ptx, symbol))
			continue;
		bool in_doubt;
		uint32_t index =
			origin_symbol(&resident_module->origins, origin, symbol->name, &in_doubt);
		struct value old = { &resident_module->compiled,
				     &resident_module->compiled.symbols[index] },
			     new = { object, symbol };
		if (is_variable(old.object, old.symbol))
			compare(project, old, new);
		else
			TRY(compare_with_patches(project, resident_module->module, new));
	}
	return NULL;
}

struct error *initial_values_check(struct project *project, const struct subject *subject,
				   const struct product *product)
{
	const struct resident_module *resident_module;
	TRY(project_resident_module(project, subject->module, &resident_module));
	struct source_origin origin = origin_of(&resident_module->origins, subject->name);
	struct checked key = { product, resident_module, origin.id };
	for (size_t i = 0; i < project->checked_count; i++)
		if (!memcmp(&project->checked[i], &key, sizeof key))
			return NULL;
	*APPEND(project->checked, project->checked_count) = key;
	return compare_all(project, resident_module, origin, product);
}

/* Searches a module's image for the names, which is far quicker than parsing the image. */
static struct error *mentions_any(struct snapshot *snapshot, const struct module *module,
				  const struct words *names, bool *ret)
{
	struct bytes image;
	TRY(snapshot_image(snapshot, module, false, &image));
	for (size_t i = 0; !*ret && i < names->count; i++)
		*ret = memmem(image.data, image.size, names->items[i], strlen(names->items[i]) + 1);
	return NULL;
}

struct error *initial_values_search(struct project *project, const struct product *product)
{
	const struct catalog *catalog = &project->snapshot.catalog;
	const struct object *object = &product->object;
	CLEANUP(words_free) struct words names = { 0 };
	for (size_t i = 0; i < object->symbol_count; i++)
		if (is_variable(object, &object->symbols[i]))
			words_add(&names, "%s", object->symbols[i].name);
	for (size_t i = 0; names.count && i < catalog->module_count; i++) {
		const struct resident_module *resident_module;
		bool found = false;
		if (catalog->modules[i]->function_count)
			TRY(mentions_any(&project->snapshot, catalog->modules[i], &names, &found));
		if (!found)
			continue;
		TRY(project_resident_module(project, catalog->modules[i], &resident_module));
		TRY(compare_all(project, resident_module, (struct source_origin){ 0 }, product));
	}
	return NULL;
}
