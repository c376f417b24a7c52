#include "sass/source.h"

#include <ctype.h>

#include "base/text.h"
#include "sass/control.h"

struct reader {
	struct source *source;
	uint32_t line, scope;
	bool in_comment, in_header;
};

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

static char *skip_space(char *text)
{
	while (isspace((unsigned char)*text))
		text++;
	return text;
}

/* Blanks the comments, and notes an address among those before the instruction. */
static void blank_comments(struct reader *reader, char *line, struct statement *statement)
{
	bool leading = true;
	for (char *at = line, *end; *at;) {
		if (reader->in_comment || starts_with(at, "/*") || starts_with(at, "(*")) {
			char *inside = reader->in_comment ? at : at + 2;
			size_t digits = strspn(inside, "0123456789abcdefABCDEF");
			end = strstr(inside, *at == '(' && !reader->in_comment ? "*)" : "*/");
			if (leading && digits && end == inside + digits) {
				statement->noted_address = strtoull(inside, NULL, 16);
				statement->has_noted_address = true;
			}
			reader->in_comment = !end;
			end = end ? end + 2 : at + strlen(at);
			memset(at, ' ', (size_t)(end - at));
			at = end;
		} else if (starts_with(at, "//") || *at == '#') {
			*at = 0;
		} else {
			leading &= isspace((unsigned char)*at++) != 0;
		}
	}
}

/* Directives, and what cuobjdump prints around each function. */
static bool is_furniture(struct reader *reader, char *text)
{
	static const char *const starts[] = { "Fatbin ", "====",       "code for sm_", "Function :",
					      "member ", "compressed", "....." };
	static const char *const data[] = { ".byte", ".short", ".word", ".dword", ".zero" };
	const char *arch = strstr(text, "sm_");
	if (arch && (starts_with(text, ".target") || starts_with(text, "code for")))
		reader->source->arch = (uint32_t)strtoul(arch + 3, NULL, 10);
	if (starts_with(text, ".line "))
		reader->line = (uint32_t)strtoul(text + strlen(".line "), NULL, 10) - 1;
	if (starts_with(text, "Function :") || starts_with(text, ".section"))
		reader->scope++;
	for (size_t i = 0; i < ARRAY_SIZE(starts); i++)
		if (starts_with(text, starts[i]))
			return true;
	if (starts_with(text, ".section"))
		reader->in_header = !strstr(text, ".text.");
	/* Data among code would shift every later address, so it is not passed over. */
	for (size_t i = 0; i < ARRAY_SIZE(data); i++)
		if (starts_with(text, data[i]))
			return reader->in_header;
	return (*text == '.' && !starts_with(text, ".raw")) || strstr(text, " = ");
}

static void read_line(struct reader *reader, char *line)
{
	struct source *source = reader->source;
	struct statement statement = { .text = line, .line = reader->line };
	blank_comments(reader, line, &statement);
	char *at = skip_space(line);
	for (size_t length; (length = label_length(at)) && at[length] == ':';
	     at = skip_space(at + length + 1)) {
		*APPEND(source->labels, source->label_count) =
			(struct label){ xstrndup(at, length), length, reader->scope,
					source->count };
		memset(at, ' ', length + 1);
	}
	if (!*at || is_furniture(reader, at))
		return;
	statement.scope = reader->scope;
	char *end = *at == '[' ? strchr(at, ']') : NULL;
	if (end) {
		size_t offset = 0;
		statement.has_control = true;
		statement.control = control_blank();
		struct error *err =
			control_apply(at + 1, (size_t)(end - at - 1), &statement.control, &offset);
		if (err)
			statement_fail(&statement, (size_t)(at + 1 - line) + offset, err);
		memset(at, ' ', (size_t)(end + 1 - at));
	}
	*APPEND(source->statements, source->count) = statement;
}

static int compare_labels(const void *one, const void *other)
{
	const struct label *a = one, *b = other;
	if (a->scope != b->scope || a->length != b->length)
		return a->scope != b->scope ? (a->scope > b->scope) - (a->scope < b->scope)
					    : (a->length > b->length) - (a->length < b->length);
	return strncasecmp(a->name, b->name, a->length);
}

void source_read(const char *text, struct source *ret)
{
	*ret = (struct source){ .storage = xstrdup(text) };
	struct reader reader = { .source = ret };
	/* Text from web pages has no-break spaces. */
	for (char *at = ret->storage; (at = strstr(at, "\xc2\xa0"));)
		memset(at, ' ', 2);
	for (char *line = ret->storage, *end; *line; line = end) {
		end = line + strcspn(line, "\r\n");
		size_t ending = starts_with(end, "\r\n") ? 2 : *end != 0;
		*end = 0;
		end += ending;
		reader.line++;
		read_line(&reader, line);
	}
	if (ret->label_count)
		qsort(ret->labels, ret->label_count, sizeof *ret->labels, compare_labels);
	for (size_t i = 1; i < ret->label_count && ret->count; i++) {
		const struct label *label = &ret->labels[i];
		if (compare_labels(label - 1, label) == 0 &&
		    label[-1].statement != label->statement)
			statement_fail(&ret->statements[MIN(label->statement, ret->count - 1)], 0,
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
	free(source->statements);
	free(source->labels);
	free(source->storage);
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
