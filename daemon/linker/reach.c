#include "linker/reach.h"

#include "cubin/encode.h"
#include "cubin/mangling.h"
#include "linker/operand.h"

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
	*offset = word_opcode(word) == LDCU ? word_get(word, 37, 17) : word_get(word, 38, 16);
	return form == 3 || form == 5 ? (int)word_get(word, 54, 5) : -1;
}

bool reach_next_word(const struct object *object, const struct reach *reach,
		     struct reach_cursor *cursor)
{
	for (; cursor->index < reach->count; cursor->index++, cursor->next = 0) {
		cursor->section = reach->sections[cursor->index];
		const struct section *code = &object->sections[cursor->section];
		if (cursor->next + sizeof(word_t) > code->size)
			continue;
		cursor->at = cursor->next;
		cursor->next += sizeof(word_t);
		cursor->word = word_load(code->data + cursor->at);
		return true;
	}
	return false;
}

bool reach_has_opcode(const struct object *object, const struct reach *reach, unsigned opcode)
{
	for (struct reach_cursor cursor = { 0 }; reach_next_word(object, reach, &cursor);)
		if (word_opcode(cursor.word) == opcode)
			return true;
	return false;
}

bool reach_may_read_bank(const struct object *object, const struct reach *reach, int bank)
{
	uint64_t offset;
	for (struct reach_cursor cursor = { 0 }; reach_next_word(object, reach, &cursor);)
		if (word_bank(cursor.word, &offset) == bank)
			return true;
	return false;
}

/*
 * A constant's address is the address of the launch's bank, plus an offset that no relocation table
 * records.
 */
bool reach_takes_constant_address(const struct object *object, const struct reach *reach)
{
	uint64_t offset;
	for (struct reach_cursor cursor = { 0 }; reach_next_word(object, reach, &cursor);)
		if (word_bank(cursor.word, &offset) == 0 &&
		    offset == launch_constants_of(object->cubin.arch).bank_3_address)
			return true;
	return false;
}

bool reach_calls(const struct object *object, const struct reach *reach, const char *name)
{
	/* .nv.callgraph lists callers and callees as symbols. Its other lists start at end_mark. */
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

const char *reach_next_service(const struct object *object, const struct reach *reach,
			       size_t *symbol)
{
	while (*symbol < object->symbol_count) {
		const char *name = object->symbols[(*symbol)++].name;
		if (is_service(name) && reach_calls(object, reach, name))
			return name;
	}
	return NULL;
}
