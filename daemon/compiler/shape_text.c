#include "compiler/shape.h"

const char *const shape_part_names[SHAPE_PARTS] = { "grid", "block", "shared", "cluster", "args" };

void shape_text_free(struct shape_text *text)
{
	for (size_t i = 0; i < SHAPE_PARTS; i++)
		free(TAKE(text->parts[i]));
}

struct shape_text shape_text_copy(const struct shape_text *text)
{
	struct shape_text copy = { 0 };
	for (size_t i = 0; i < SHAPE_PARTS; i++)
		copy.parts[i] = text->parts[i] ? xstrdup(text->parts[i]) : NULL;
	return copy;
}

bool shape_text_is_empty(const struct shape_text *text)
{
	return shape_text_equal(text, &(struct shape_text){ 0 });
}

bool shape_text_equal(const struct shape_text *one, const struct shape_text *other)
{
	for (size_t i = 0; i < SHAPE_PARTS; i++) {
		const char *a = one->parts[i], *b = other->parts[i];
		if (a && b ? strcmp(a, b) != 0 : a != b)
			return false;
	}
	return true;
}
