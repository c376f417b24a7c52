#include "sass/atlas.h"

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

const struct operation *atlas_operation(const struct atlas *atlas, const char *shape)
{
	autofree char *name = xstrndup(shape, shape_operation(shape));
	struct operation **found =
		tfind(&(struct operation){ .name = name }, &atlas->operations, compare_operations);
	return found ? *found : NULL;
}

struct node *atlas_add(struct atlas *atlas, word_t word, const char *shape, enum origin origin)
{
	struct node *fresh = xcalloc(1, sizeof *fresh + strlen(shape) + 1);
	fresh->word = word;
	fresh->origin = origin;
	memcpy(fresh->shape, shape, strlen(shape) + 1);
	struct node *node = *(struct node **)tsearch(fresh, &atlas->nodes, compare_nodes);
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
	struct operation *operation = (struct operation *)atlas_operation(atlas, shape);
	if (!operation) {
		operation = xcalloc(1, sizeof *operation);
		operation->name = xstrndup(shape, shape_operation(shape));
		tsearch(operation, &atlas->operations, compare_operations);
	}
	return *APPEND(operation->nodes, operation->count) = node;
}

void atlas_open(struct atlas *atlas, const struct dialect *dialect)
{
	*atlas = (struct atlas){ 0 };
	for (size_t i = 0; i < dialect->form_count; i++) {
		const struct form *form = dialect->forms[i];
		struct node *node = atlas_add(atlas, form->word, form->shape, form->origin);
		if (!node->form)
			node->form = xmemdup(form, sizeof *form);
		node->probed = node->adopted = true;
	}
	for (const struct seed *seed = dialect->seeds; seed < dialect->seeds + dialect->seed_count;
	     seed++)
		atlas_add(atlas, seed->word, seed->shape, seed->origin);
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

void atlas_close(struct atlas *atlas)
{
	tdestroy(atlas->nodes, free_node);
	tdestroy(atlas->operations, free_operation);
}
