#include "linker/reach.h"

#include "engine/encode.h"

bool reach_has(const struct reach *reach, uint32_t section)
{
	for (size_t i = 0; i < reach->count; i++)
		if (reach->sections[i] == section)
			return true;
	return false;
}

struct reach reach_of(const struct object *object, uint32_t section)
{
	struct reach reach = { 0 };
	*APPEND(reach.sections, reach.count) = section;
	for (size_t i = 0; i < reach.count; i++) {
		for (size_t r = 0; r < object->relocation_count; r++) {
			const struct symbol *symbol =
				&object->symbols[object->relocations[r].symbol];
			if (object->relocations[r].section == reach.sections[i] &&
			    object->sections[symbol->section].is_code &&
			    !reach_has(&reach, symbol->section))
				*APPEND(reach.sections, reach.count) = symbol->section;
		}
	}
	return reach;
}

void reach_free(struct reach *reach)
{
	free(reach->sections);
}

int word_bank(word_t word, uint64_t *offset)
{
	uint64_t form = word_get(word, OPERATION_BITS, 3);
	*offset = word_get(word, 38, 16);
	return form == 3 || form == 5 ? (int)word_get(word, 54, 5) : -1;
}

static bool has_word(const struct object *object, const struct reach *reach, int opcode, int bank)
{
	for (size_t i = 0; i < reach->count; i++) {
		const struct section *code = &object->sections[reach->sections[i]];
		for (uint64_t at = 0, offset; at + sizeof(word_t) <= code->size;
		     at += sizeof(word_t)) {
			word_t word = word_load(code->data + at);
			if (opcode ? (int)word_opcode(word) == opcode
				   : word_bank(word, &offset) == bank)
				return true;
		}
	}
	return false;
}

bool reach_has_opcode(const struct object *object, const struct reach *reach, unsigned opcode)
{
	return has_word(object, reach, (int)opcode, 0);
}

bool reach_may_read_bank(const struct object *object, const struct reach *reach, int bank)
{
	return has_word(object, reach, 0, bank);
}

bool reach_calls(const struct object *object, const struct reach *reach, const char *name)
{
	/* The graph lists callers and callees as symbols. Its other lists start at this mark. */
	const uint32_t end_mark = UINT32_MAX - 1;
	const struct section *graph = &object->sections[object_section(object, ".nv.callgraph", 0)];
	uint32_t pair[2] = { 0 };
	for (uint64_t at = 0; graph->data && at + sizeof pair <= graph->size && pair[1] != end_mark;
	     at += sizeof pair) {
		memcpy(pair, graph->data + at, sizeof pair);
		if (pair[0] < object->symbol_count && pair[1] < object->symbol_count &&
		    reach_has(reach, object->symbols[pair[0]].section) &&
		    strcmp(object->symbols[pair[1]].name, name) == 0)
			return true;
	}
	return false;
}
