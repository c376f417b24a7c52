#include "sass/source.h"

#include <ctype.h>

#include "base/text.h"

bool arch_parse(const char *text, uint32_t *ret)
{
	char *end;
	if (strncasecmp(text, "sm", 2) == 0)
		text += 2 + (text[2] == '_');
	*ret = (uint32_t)strtoul(text, &end, 10);
	return isdigit((unsigned char)*text) && end - text <= 3 &&
	       !end[*end && strchr("afAF", *end)];
}

void statement_fail(struct statement *statement, size_t column, struct error *err)
{
	statement->error = error_first(statement->error, error_prefix(err, "line %u, column %zu: ",
								      statement->line, column + 1));
}

static int compare_labels(const void *one, const void *other)
{
	const struct label *a = one, *b = other;
	if (a->scope != b->scope || a->length != b->length)
		return a->scope != b->scope ? (a->scope > b->scope) - (a->scope < b->scope)
					    : (a->length > b->length) - (a->length < b->length);
	return strncasecmp(a->name, b->name, a->length);
}

void source_sort_labels(struct source *source)
{
	if (source->label_count)
		qsort(source->labels, source->label_count, sizeof *source->labels, compare_labels);
	for (size_t i = 1; i < source->label_count && source->count; i++) {
		const struct label *label = &source->labels[i];
		if (compare_labels(label - 1, label) == 0 &&
		    label[-1].statement != label->statement)
			statement_fail(
				&source->statements[MIN(label->statement, source->count - 1)], 0,
				error_new(ERR_BAD_FORMAT,
					  "the label %s is defined twice; rename one",
					  label->name));
	}
}

void source_free(struct source *source)
{
	for (size_t i = 0; i < source->count; i++)
		free(source->statements[i].error);
	for (size_t i = 0; i < source->label_count; i++)
		free((char *)source->labels[i].name);
	for (size_t i = 0; i < source->amended_count; i++)
		free(source->amended[i]);
	free(source->amended);
	free(source->statements);
	free(source->labels);
	free(source->storage);
}

void source_add_operand(struct source *source, struct statement *statement, const char *operand)
{
	size_t length = strcspn(statement->text, ";");
	while (length && isspace((unsigned char)statement->text[length - 1]))
		length--;
	statement->text = *APPEND(source->amended, source->amended_count) = xasprintf(
		"%.*s, %s%s", (int)length, statement->text, operand, statement->text + length);
}

void source_place(struct source *source, uint64_t start, bool obey_notes)
{
	for (struct statement *statement = source->statements;
	     statement < source->statements + source->count; statement++) {
		statement->address = obey_notes && statement->has_noted_address
					     ? statement->noted_address
					     : start;
		start = statement->address + sizeof(word_t);
	}
}

void source_define(struct source *source, const char *name, uint64_t address)
{
	struct label label = { name, strlen(name), source->statements->scope, SIZE_MAX, address };
	size_t at = source->label_count;
	while (at && compare_labels(&source->labels[at - 1], &label) > 0)
		at--;
	if (at && compare_labels(&source->labels[at - 1], &label) == 0)
		return;
	label.name = xstrdup(name);
	*APPEND(source->labels, source->label_count) = label;
	memmove(source->labels + at + 1, source->labels + at,
		(source->label_count - 1 - at) * sizeof label);
	source->labels[at] = label;
}

struct scope {
	struct labels labels;
	const struct source *source;
	uint32_t number;
};

static bool find_label(const struct labels *labels, const char *name, size_t length,
		       uint64_t *address)
{
	const struct scope *scope = (const struct scope *)labels;
	const struct source *source = scope->source;
	const struct label *label =
		bsearch(&(struct label){ name, length, scope->number }, source->labels,
			source->label_count, sizeof *label, compare_labels);
	if (!label)
		return false;
	*address = label->address;
	if (label->statement == SIZE_MAX)
		return true;
	bool at_end = label->statement == source->count ||
		      source->statements[label->statement].scope != scope->number;
	*address = source->statements[label->statement - at_end].address +
		   (at_end ? sizeof(word_t) : 0);
	return true;
}

struct error *source_parse(const struct source *source, const struct statement *statement,
			   struct instruction *ret, size_t *column)
{
	struct scope scope = { { find_label }, source, statement->scope };
	return instruction_parse(statement->text, source->label_count ? &scope.labels : NULL, ret,
				 column);
}

struct error *source_errors(const struct source *source)
{
	enum { SHOWN = 20 };
	autofree char *text = NULL;
	const struct error *first = NULL;
	size_t count = 0;
	for (size_t i = 0; i < source->count; i++) {
		const struct error *err = source->statements[i].error;
		if (err && count++ < SHOWN)
			append_text(&text, "%s%s", first ? "\n" : "", err->message);
		first = first ? first : err;
	}
	if (count > SHOWN)
		append_text(&text, "\nand %zu more", count - SHOWN);
	return first ? error_new(first->code, "%s", text) : NULL;
}
