#include "editor/references.h"

#include "cubin/relocation.h"

static void read_table(struct references *references)
{
	const struct object *object = &references->object;
	uint32_t table = object_section(object, ".nv.constant4", 0);
	if (!table || !object->sections[table].data)
		return;
	references->table_size = object->sections[table].size / sizeof(uint64_t) + 1;
	references->in_table = xcalloc(references->table_size, sizeof(struct relocation *));
	for (size_t i = 0; i < object->relocation_count; i++)
		if (object->relocations[i].section == table)
			references->in_table[object->relocations[i].offset / sizeof(uint64_t)] =
				&object->relocations[i];
}

void references_read(struct bytes *image, const struct revision *revision, struct references *ret)
{
	autofree struct error *damaged = object_open(image, &ret->object);
	const struct cubin_function *function =
		damaged ? NULL : cubin_find(&ret->object.cubin, revision->elf.name);
	if (!function || function->size != revision->resident.size)
		return;
	ret->in_code = relocations_by_instruction(&ret->object, function);
	read_table(ret);
}

void references_free(struct references *references)
{
	object_free(&references->object);
	free(references->in_code);
	free(references->in_table);
}

/* The relocation of the line's slot, unless a patch has put something else there. */
static const struct relocation *find_in_code(const struct references *references,
					     const struct revision *revision, size_t index)
{
	struct line_slot line_slot = revision->old.slot_map.line_slots[index];
	const struct relocation *relocation =
		line_slot.own ? references->in_code[line_slot.slot] : NULL;
	if (!relocation)
		return NULL;
	word_t word = revision->old.listing.lines[index].word,
	       loaded = word_load(revision->loaded.data + line_slot.slot * sizeof word);
	/* The code as loaded does not show where the driver's own functions are. */
	if (!references->object.symbols[relocation->symbol].section)
		loaded ^= (loaded ^ word) & relocation_field(relocation);
	return relocation_agrees(relocation, word, loaded) ? relocation : NULL;
}

static const struct relocation *find_in_table(const struct references *references,
					      const struct line *line)
{
	static const char bank[] = "c[0x4][";
	const char *operand = line->text ? strstr(line->text, bank) : NULL;
	if (!operand)
		return NULL;
	operand += strlen(bank);
	bool first = starts_with(operand, "RZ]") || starts_with(operand, "URZ]");
	uint64_t entry = first ? 0 : strtoull(operand, NULL, 16) / sizeof(uint64_t);
	return (first || starts_with(operand, "0x")) && entry < references->table_size
		       ? references->in_table[entry]
		       : NULL;
}

char *references_text(const struct references *references, const struct revision *revision,
		      size_t index)
{
	if (!references->in_code)
		return NULL;
	const struct relocation *relocation = find_in_code(references, revision, index);
	if (!relocation)
		relocation = find_in_table(references, &revision->old.listing.lines[index]);
	return relocation ? relocation_text(&references->object, relocation) : NULL;
}
