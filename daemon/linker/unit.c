#include "linker/unit.h"

#include <inttypes.h>

#include "cubin/encode.h"

enum { LARGEST_VARIABLE = 64 << 20 };

void unit_free(struct unit *unit)
{
	reach_free(&unit->reach);
	free(unit->sections);
	free(unit->symbols);
	free(unit->borrowed);
	free(unit->new_variables);
}

static bool has_relocations(const struct object *object, const struct symbol *variable)
{
	return object_relocates(object, variable->section, variable->value, variable->size);
}

static bool same_value(const struct unit *unit, const struct symbol *new, const struct symbol *old)
{
	const uint8_t *a = object_value(unit->object, new),
		      *b = object_value(&unit->resident_module->compiled, old);
	for (uint64_t i = 0; (a || b) && new->size == old->size &&i < new->size; i++)
		if ((a ? a[i] : 0) != (b ? b[i] : 0))
			return false;
	return new->size == old->size;
}

static uint32_t find_namesake(const struct unit *unit, const char *name, bool *in_doubt)
{
	const struct resident_module *resident_module = unit->resident_module;
	*in_doubt = false;
	return resident_module->origins.several && !is_literal(name)
		       ? origin_symbol(&resident_module->origins, unit->origin, name, in_doubt)
		       : object_symbol(&resident_module->compiled, name);
}

uint32_t unit_counterpart(const struct unit *unit, uint32_t symbol)
{
	const struct symbol *new = &unit->object->symbols[symbol];
	bool in_doubt;
	uint32_t index = find_namesake(unit, new->name, &in_doubt);
	const struct symbol *old = &unit->resident_module->compiled.symbols[index];
	if (new->kind != old->kind)
		return 0;
	if (new->kind == SYMBOL_VARIABLE && is_literal(new->name))
		return same_value(unit, new, old) && !has_relocations(unit->object, new) &&
				       unit->resident_module->loaded.symbols[index].value !=
					       UNKNOWN_ADDRESS
			       ? index
			       : 0;
	return index;
}

static struct error *refuse(const char *reason, const char *mangled)
{
	autofree char *name = stable_name(mangled);
	return error_new(ERR_INCOMPATIBLE, "the new code uses %s, %s", name, reason);
}

static struct error *add_code(struct unit *unit, uint32_t section)
{
	const struct section *code = &unit->object->sections[section];
	if (unit->sections[section])
		return NULL;
	unit->sections[section] = payload_add(unit->payload, code->data, code->size);
	*APPEND(unit->reach.sections, unit->reach.count) = section;
	return unit_relocate(unit, section, 0, code->size, unit->sections[section]);
}

static struct error *bind_undefined(struct unit *unit, const struct symbol *symbol,
				    struct place *ret)
{
	struct words *services = &unit->payload->services;
	if (!is_service(symbol->name))
		return refuse("which only the driver could provide; restart the program with the "
			      "new code",
			      symbol->name);
	if (!words_have(services, symbol->name))
		words_add(services, "%s", symbol->name);
	*ret = (struct place){ PLACE_SERVICE };
	while (strcmp(services->items[ret->value], symbol->name) != 0)
		ret->value++;
	return NULL;
}

/*
 * Calls go to the file's own definition of a function. Pointers may be stored, so they point to the
 * resident module's definition.
 */
static struct error *bind_function(struct unit *unit, uint32_t index, bool called,
				   struct place *ret)
{
	const struct symbol *symbol = &unit->object->symbols[index];
	bool declared = is_stand_in(&unit->object->sections[symbol->section]);
	uint32_t counterpart = symbol->kind == SYMBOL_FUNCTION && (declared || !called)
				       ? unit_counterpart(unit, index)
				       : 0;
	struct function *live =
		counterpart ? resident_module_function(
				      unit->resident_module,
				      unit->resident_module->compiled.symbols[counterpart].name)
			    : NULL;
	if (live && (live->loaded || declared)) {
		TRY(function_require_loaded(live));
		*APPEND(unit->borrowed, unit->borrowed_count) =
			resident_module_section(unit->resident_module, live);
		*ret = (struct place){ PLACE_ADDRESS, live->elf.address };
		return NULL;
	}
	if (declared)
		return refuse("which the file only declares, and the module has no separately "
			      "compiled function by that name; define it in the file",
			      symbol->name);
	TRY(add_code(unit, symbol->section));
	*ret = (struct place){ PLACE_PAYLOAD, unit->sections[symbol->section] + symbol->value };
	return NULL;
}

static struct error *check_existing(struct unit *unit, const struct symbol *new, uint32_t index)
{
	const struct symbol *old = &unit->resident_module->compiled.symbols[index];
	autofree char *name = stable_name(new->name);
	if (new->size > old->size)
		return error_new(ERR_INCOMPATIBLE,
				 "%s has %" PRIu64 " bytes in the new code, and %" PRIu64
				 " in the program; keep its type, or give it another name",
				 name, new->size, old->size);
	return NULL;
}

static struct error *add_variable(struct unit *unit, const struct symbol *symbol, struct place *ret)
{
	if (symbol->size > LARGEST_VARIABLE)
		return refuse("a new variable of more than 64 MiB; make it smaller", symbol->name);
	*ret = (struct place){ PLACE_PAYLOAD,
			       payload_add(unit->payload, object_value(unit->object, symbol),
					   symbol->size) };
	return unit_relocate(unit, symbol->section, symbol->value, symbol->value + symbol->size,
			     ret->value);
}

struct error *unit_bind_variable(struct unit *unit, uint32_t index, struct place *ret)
{
	const struct symbol *symbol = &unit->object->symbols[index];
	struct payload *payload = unit->payload;
	uint32_t counterpart = unit_counterpart(unit, index);
	*ret = (struct place){ PLACE_ADDRESS,
			       unit->resident_module->loaded.symbols[counterpart].value };
	if (counterpart && ret->value == UNKNOWN_ADDRESS)
		return refuse("whose address the agent cannot find; attach with --route debugger",
			      symbol->name);
	if (counterpart)
		return check_existing(unit, symbol, counterpart);
	bool in_doubt;
	find_namesake(unit, symbol->name, &in_doubt);
	if (in_doubt)
		return refuse(
			"and the program has a static variable of that name which may be another "
			"file's; give it another name, or build the program with -lineinfo",
			symbol->name);
	/*
	 * Each version gets its own copy of these variables: nothing can have changed a literal or
	 * a constant, and a relocated value points into this version.
	 */
	if (is_literal(symbol->name) || is_constant(unit->object, symbol) ||
	    has_relocations(unit->object, symbol)) {
		*ret = (struct place){ PLACE_UNKNOWN };
		return unit->sections ? add_variable(unit, symbol, ret) : NULL;
	}
	size_t known = 0;
	for (const struct new_variable *other = payload->new_variables;
	     known < payload->new_variable_count; other++, known++)
		if (other->module == unit->resident_module->module->info.id &&
		    other->size == symbol->size && same_name(other->name, symbol->name))
			break;
	if (known == payload->new_variable_count) {
		TRY(add_variable(unit, symbol, ret));
		*APPEND(payload->new_variables, payload->new_variable_count) =
			(struct new_variable){ xstrdup(symbol->name), symbol->size,
					       unit->resident_module->module->info.id, *ret };
	}
	*APPEND(unit->new_variables, unit->new_variable_count) = known;
	*ret = payload->new_variables[known].place;
	return NULL;
}

static struct error *bind(struct unit *unit, const struct relocation *relocation,
			  struct fixup *fixup)
{
	const struct symbol *symbol = &unit->object->symbols[relocation->symbol];
	struct place *known = &unit->symbols[relocation->symbol];
	if (!symbol->section)
		return bind_undefined(unit, symbol, &fixup->place);
	/* A reference to code with an addend is a return address. */
	if (unit->object->sections[symbol->section].is_code)
		return bind_function(unit, relocation->symbol,
				     fixup->kind == FIXUP_TARGET || fixup->addend, &fixup->place);
	if (symbol->kind != SYMBOL_VARIABLE)
		return refuse("which is neither a variable nor a function; please report this",
			      symbol->name);
	if (!known->kind)
		TRY(unit_bind_variable(unit, relocation->symbol, known));
	fixup->place = *known;
	return NULL;
}

struct error *unit_relocate(struct unit *unit, uint32_t section, uint64_t start, uint64_t end,
			    uint64_t at)
{
	const struct object *object = unit->object;
	for (const struct relocation *relocation = object->relocations;
	     relocation < object->relocations + object->relocation_count; relocation++) {
		if (relocation->section != section || relocation->offset < start ||
		    relocation->offset >= end)
			continue;
		struct fixup fixup = { .at = at + relocation->offset - start,
				       .addend = relocation->addend };
		TRY(fixup_read(unit->payload, relocation, end - relocation->offset, &fixup));
		TRY(bind(unit, relocation, &fixup));
		payload_fix(unit->payload, fixup);
	}
	return NULL;
}

static void warn_of_size(const struct unit *unit, const struct symbol *new,
			 const struct symbol *old)
{
	if (new->size >= old->size)
		return;
	autofree char *name = stable_name(new->name);
	autofree char *text = xasprintf("%s has %" PRIu64 " bytes in the new code, and %" PRIu64
					" in the program; check that its type is the same",
					name, new->size, old->size);
	if (!words_have(unit->warnings, text))
		words_add(unit->warnings, "%s", text);
}

static void open_symbols(struct unit *unit)
{
	unit->symbols = xcalloc(unit->object->symbol_count, sizeof *unit->symbols);
	for (uint32_t i = 0; i < unit->object->symbol_count; i++) {
		const struct symbol *symbol = &unit->object->symbols[i];
		uint32_t counterpart = symbol->kind == SYMBOL_VARIABLE && symbol->section
					       ? unit_counterpart(unit, i)
					       : 0;
		if (counterpart)
			warn_of_size(unit, symbol,
				     &unit->resident_module->compiled.symbols[counterpart]);
	}
}

struct error *unit_open(struct unit *unit, uint32_t section)
{
	unit->sections = xcalloc(unit->object->section_count, sizeof *unit->sections);
	open_symbols(unit);
	return add_code(unit, section);
}

void unit_open_in_module(struct unit *unit, uint32_t section)
{
	open_symbols(unit);
	unit->reach = reach_of(unit->object, section);
}

uint64_t unit_add_entrance(const struct unit *unit, uint64_t target, uint64_t kernel)
{
	word_t words[5], *out = words;
	if (unit->window) {
		*out++ = encode_move_uniform(unit->handle, 0);
		*out++ = encode_move_uniform(unit->handle + 1, 0);
	}
	/* No kernel's code straddles a multiple of 4 GiB, so there is no carry. */
	if (kernel) {
		*out++ = encode_add(RETURN_ADDRESS, (uint32_t)kernel);
		*out++ = encode_move(RETURN_ADDRESS + 1, (uint32_t)(kernel >> 32));
	}
	if (out == words)
		return target;
	*out = encode_jump(unit->payload->arch, 0);
	uint64_t jump = (uint64_t)(out - words) * sizeof *words,
		 at = payload_add(unit->payload, words, jump + sizeof *words);
	payload_fix(unit->payload,
		    (struct fixup){ FIXUP_TARGET, at + jump, { PLACE_PAYLOAD, target } });
	if (unit->window)
		payload_fix(unit->payload, (struct fixup){ FIXUP_HANDLE,
							   at,
							   { PLACE_PAYLOAD, unit->window },
							   (int64_t)unit->window_size });
	return at;
}
