#include "editor/aim.h"

#include "sass/encoding_tables.h"
#include "sass/seeds.h"

bool aim_operands(const struct encoding_table *table, const struct line *line, uint64_t address,
		  const struct instruction *changed, word_t *ret)
{
	const struct form_set *set = encoding_table_forms(table, changed->shape);
	for (size_t i = 0; set && i < set->count; i++) {
		const struct value *culprit;
		word_t before, after;
		if (form_encode(set->forms[i], &line->instruction, address, &before, &culprit) <=
			    MISFIT_UNCERTAIN &&
		    form_encode(set->forms[i], changed, address, &after, &culprit) <=
			    MISFIT_UNCERTAIN) {
			*ret = line->word ^ before ^ after;
			return true;
		}
	}
	return false;
}

static struct error *aim(uint32_t arch, const struct line *line, uint64_t address, int64_t distance,
			 word_t *ret)
{
	CLEANUP(encoding_table_unlock) struct encoding_table *table = NULL;
	struct instruction moved = line->instruction;
	moved.values[line->target - line->instruction.values].integer = (int64_t)address + distance;
	TRY(encoding_table_lock(arch, &table));
	TRY(seeds_plant(table, NULL));
	if (!encoding_table_forms(table, moved.shape))
		TRY(seeds_add_code(table, &line->word, &line->text, 1, ORIGIN_NEAR_COMPILER));
	if (aim_operands(table, line, address, &moved, ret))
		return NULL;
	return error_new(ERR_UNSAFE,
			 "'%s' could not reach its target from where it would lie; insert the "
			 "lines at another place",
			 line->text);
}

struct error *aim_line(uint32_t arch, const struct listing *listing, size_t index, int64_t distance,
		       word_t *ret)
{
	const struct line *line = &listing->lines[index];
	uint64_t address = index * sizeof(word_t);
	*ret = line->word;
	return line->target->integer == (int64_t)address + distance
		       ? NULL
		       : aim(arch, line, address, distance, ret);
}

struct error *aim_new_branch(uint32_t arch, int64_t distance, word_t *ret)
{
	/*
	 * This BRA has the same encoding from sm_70 on, with the control fields that compilers give
	 * it.
	 */
	struct line next = { (word_t)0x000fea0003800000 << 64 | 0x7947, "BRA 0x10" };
	size_t column;
	TRY(instruction_parse(next.text, NULL, &next.instruction, &column));
	next.target = next.instruction.values;
	return aim(arch, &next, 0, distance, ret);
}

bool is_rooted(const struct instruction *instruction)
{
	const char *shape = instruction->shape;
	return starts_with(shape, "BRX") || starts_with(shape, "JMX") ||
	       starts_with(shape, "JMP") || (shape_is(shape, "LEPC") && !strchr(shape, '#'));
}

bool counts_from_start(const struct instruction *instruction)
{
	const char *shape = instruction->shape;
	return shape_has_modifier(shape, "REL") && strpbrk(shape_operands(shape), "ru");
}
