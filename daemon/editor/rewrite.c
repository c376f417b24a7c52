#include "editor/rewrite.h"

#include "editor/context.h"
#include "sass/control.h"
#include "sass/descriptor.h"

struct error *rewrite_control(const char *text, word_t *word)
{
	size_t offset;
	TRY(control_apply(text, strlen(text), word, &offset));
	*word = control_settle(*word);
	return NULL;
}

static void adopt_labels(const struct listing *listing, struct source *source)
{
	for (size_t i = 0; i < listing->count; i++) {
		autofree char *name = listing->lines[i].label
					      ? xasprintf(LABEL_FORMAT, listing->lines[i].label)
					      : NULL;
		if (name)
			source_define(source, name, i * sizeof(word_t));
	}
}

struct error *rewrite_text(const struct linear_listing *old, size_t index, const char *text,
			   const struct progress *progress, word_t *words)
{
	CLEANUP(source_free) struct source source = { 0 };
	size_t capacity = old->listing.count - index;
	source_read(text, &source);
	TRY(source_errors(&source));
	if (!source.count || source.count > capacity)
		return error_new(ERR_OUT_OF_RANGE,
				 "the text has %zu instructions; give from 1 to %zu at this place",
				 source.count, capacity);
	source_place(&source, index * sizeof(word_t), false);
	adopt_labels(&old->listing, &source);
	descriptors_name_within(old->arch, &source, old->listing.decoding.texts,
				old->listing.count);
	autofree size_t *near = xcalloc(source.count, sizeof *near);
	for (size_t i = 0; i < source.count; i++) {
		near[i] = index + i;
		context_inherit_control(&source, &source.statements[i], words[index + i]);
	}
	TRY(context_assemble(old, &old->slot_map, &source, near, progress));
	for (size_t i = 0; i < source.count; i++)
		words[index + i] = source.statements[i].word;
	return NULL;
}
