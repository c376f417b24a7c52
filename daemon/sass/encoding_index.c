#include "sass/encoding_index.h"

#include <search.h>

static int compare_operations(const void *a, const void *b)
{
	return strcmp(((const struct operation *)a)->name, ((const struct operation *)b)->name);
}

static int compare_nodes(const void *one, const void *other)
{
	const struct node *a = one, *b = other;
	int order = (int)word_get(a->word, 0, OPCODE_BITS) - (int)word_get(b->word, 0, OPCODE_BITS);
	return order ? order : strcmp(a->shape, b->shape);
}

const struct operation *encoding_index_operation(const struct encoding_index *index,
						 const char *shape)
{
	autofree char *name = xstrndup(shape, shape_operation(shape));
	struct operation **found =
		tfind(&(struct operation){ .name = name }, &index->operations, compare_operations);
	return found ? *found : NULL;
}

struct node *encoding_index_add(struct encoding_index *index, word_t word, const char *shape,
				enum origin origin)
{
	struct node *fresh = xcalloc(1, sizeof *fresh + strlen(shape) + 1);
	fresh->word = word;
	fresh->origin = origin;
	memcpy(fresh->shape, shape, strlen(shape) + 1);
	struct node *node = *(struct node **)tsearch(fresh, &index->nodes, compare_nodes);
	if (node != fresh) {
		if (origin < node->origin && !node->adopted) {
			free(node->form);
			node->form = NULL;
			node->word = word;
			node->origin = origin;
			node->probed = node->expanded = false;
		}
		free(fresh);
		return node;
	}
	node->traits = traits_of(shape);
	struct operation *operation = (struct operation *)encoding_index_operation(index, shape);
	if (!operation) {
		operation = xcalloc(1, sizeof *operation);
		operation->name = xstrndup(shape, shape_operation(shape));
		tsearch(operation, &index->operations, compare_operations);
	}
	return *APPEND(operation->nodes, operation->count) = node;
}

void encoding_index_open(struct encoding_index *index, const struct encoding_table *table)
{
	*index = (struct encoding_index){ 0 };
	for (size_t i = 0; i < table->form_count; i++) {
		const struct form *form = table->forms[i];
		struct node *node =
			encoding_index_add(index, form->word, form->shape, form->origin);
		if (!node->form)
			node->form = xmemdup(form, sizeof *form);
		node->probed = node->adopted = true;
	}
	for (const struct seed *seed = table->seeds; seed < table->seeds + table->seed_count;
	     seed++)
		encoding_index_add(index, seed->word, seed->shape, seed->origin);
}

static void free_node(void *node)
{
	free(((struct node *)node)->form);
	free(node);
}

static void free_operation(void *pointer)
{
	struct operation *operation = pointer;
	free(operation->name);
	free(operation->nodes);
	free(operation);
}

void encoding_index_close(struct encoding_index *index)
{
	tdestroy(index->nodes, free_node);
	tdestroy(index->operations, free_operation);
}
