#include "engine/replacement.h"

struct replacement *replacement_copy(const struct replacement *replacement)
{
	struct replacement copy = { xstrdup(replacement->name),
				    xstrdup(replacement->from),
				    xstrdup(replacement->source),
				    bytes_copy(replacement->cubin.data, replacement->cubin.size),
				    replacement->digest,
				    shape_text_copy(&replacement->shape) };
	return xmemdup(&copy, sizeof copy);
}

void replacement_destroy(struct replacement *replacement)
{
	if (!replacement)
		return;
	free(replacement->name);
	free(replacement->from);
	free(replacement->source);
	bytes_free(&replacement->cubin);
	shape_text_free(&replacement->shape);
	free(replacement);
}
