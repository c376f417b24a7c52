#include "sass/encoding_table.h"

#include <search.h>
#include <stdio.h>

static int compare_sets(const void *a, const void *b)
{
	return strcmp(((const struct form_set *)a)->shape, ((const struct form_set *)b)->shape);
}

const struct form_set *encoding_table_forms(const struct encoding_table *table, const char *shape)
{
	struct form_set **found =
		tfind(&(struct form_set){ .shape = shape }, &table->by_shape, compare_sets);
	return found ? *found : NULL;
}

void encoding_table_add_form(struct encoding_table *table, const struct form *form)
{
	struct form *copy = *APPEND(table->forms, table->form_count) = xmemdup(form, sizeof *form);
	struct form_set *set = (struct form_set *)encoding_table_forms(table, form->shape);
	if (!set) {
		set = xmemdup(&(struct form_set){ .shape = copy->shape }, sizeof *set);
		tsearch(set, &table->by_shape, compare_sets);
	}
	struct form **place = APPEND(set->forms, set->count);
	for (; place > set->forms && place[-1]->origin > form->origin; place--)
		*place = place[-1];
	*place = copy;
	table->unsaved = true;
}

void encoding_table_add_seed(struct encoding_table *table, word_t word, const char *shape,
			     enum origin origin)
{
	struct seed *seed = APPEND(table->seeds, table->seed_count);
	seed->word = word;
	seed->origin = origin;
	snprintf(seed->shape, sizeof seed->shape, "%s", shape);
	table->unsaved = true;
}

struct encoding encoding_table_encode(const struct encoding_table *table,
				      const struct instruction *instruction, uint64_t address)
{
	const struct form_set *set = encoding_table_forms(table, instruction->shape);
	struct encoding best = { .misfit = MISFIT_RANGE };
	for (size_t i = 0; set && i < set->count && best.misfit; i++) {
		struct encoding next = { set->forms[i] };
		next.misfit =
			form_encode(next.form, instruction, address, &next.word, &next.culprit);
		if (!best.form || next.misfit < best.misfit)
			best = next;
	}
	return best;
}
