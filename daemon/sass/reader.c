/*
 * source_read(): cuts a text into labels and statements, and reports every line that it does not
 * understand.
 */
#include <ctype.h>

#include "base/text.h"
#include "sass/control.h"
#include "sass/directives.h"
#include "sass/source.h"

struct comment {
	const char *closer; /* NULL when no comment is open */
	uint32_t line;
	size_t column;
};

struct reader {
	struct source *source;
	struct directives directives;
	struct comment comment;
	uint32_t code_arch; /* the architecture of the last instruction */
};

/* Adds an empty statement to hold an error that belongs to no instruction. */
static void add_failure(struct reader *reader, uint32_t line, size_t column, struct error *err)
{
	struct statement *statement = APPEND(reader->source->statements, reader->source->count);
	*statement = (struct statement){ "", line, reader->directives.scope };
	statement_fail(statement, column, err);
}

static char *skip_space(char *text)
{
	while (isspace((unsigned char)*text))
		text++;
	return text;
}

static void fail_open_comment(struct reader *reader)
{
	add_failure(reader, reader->comment.line, reader->comment.column,
		    error_new(ERR_BAD_FORMAT,
			      "this comment is not closed before the next one or the end of the "
			      "text; close it with %s, or start each line with //",
			      reader->comment.closer));
}

/* Blanks the open comment from `at` on. Gives its end, or else the line's. */
static char *blank_comment(struct reader *reader, char *at)
{
	struct comment *comment = &reader->comment;
	char *end = strstr(at, comment->closer);
	size_t length = end ? (size_t)(end - at) + 2 : strlen(at);
	/*
	 * A later line's address comment would close an unclosed comment, and the lines between
	 * would be lost.
	 */
	if (end && comment->line != reader->directives.line &&
	    memmem(at, (size_t)(end - at), "/*", 2))
		fail_open_comment(reader);
	if (end)
		comment->closer = NULL;
	memset(at, ' ', length);
	return at + length;
}

/*
 * Notes a comment's hex number as the address only if it is a multiple of 16, since an ordinary
 * comment can consist of hex digits too.
 */
static void note_address(const char *inside, struct statement *statement)
{
	size_t digits = strspn(inside, "0123456789abcdefABCDEF");
	if (digits && digits <= 16 && inside[digits - 1] == '0' &&
	    starts_with(inside + digits, "*/")) {
		statement->noted_address = strtoull(inside, NULL, 16);
		statement->has_noted_address = true;
	}
}

static bool is_preprocessor_line(char *hash)
{
	static const char *const names[] = { "if",    "ifdef",	"ifndef", "elif",   "else",
					     "endif", "define", "undef",  "include" };
	size_t length = label_length(hash + 1);
	for (size_t i = 0; i < ARRAY_SIZE(names); i++)
		if (length == strlen(names[i]) && starts_with(hash + 1, names[i]))
			return true;
	return false;
}

/* Among operands, a # before a number is the mark of an immediate that other assemblers use. */
static bool starts_line_comment(char *at, char previous)
{
	if (*at != '#')
		return starts_with(at, "//");
	if (!previous)
		return !is_preprocessor_line(at);
	return previous == ';' || !(isdigit((unsigned char)at[1]) || at[1] == '-');
}

/* Blanks the comments, and notes an address among those before the instruction. */
static void blank_comments(struct reader *reader, char *line, struct statement *statement)
{
	char previous = 0; /* the last character outside comments, other than a space */
	for (char *at = line; *at;) {
		if (reader->comment.closer) {
			at = blank_comment(reader, at);
		} else if (starts_with(at, "/*") || (starts_with(at, "(*") && at[2] != ')')) {
			reader->comment = (struct comment){ *at == '/' ? "*/" : "*)",
							    statement->line, (size_t)(at - line) };
			if (!previous)
				note_address(at + 2, statement);
			memset(at, ' ', 2);
		} else if (starts_line_comment(at, previous)) {
			*at = 0;
		} else {
			char *quote = *at == '"' ? strchr(at + 1, '"') : NULL;
			if (!isspace((unsigned char)*at))
				previous = *at;
			at = (quote ? quote : at) + 1;
		}
	}
}

/* Blanks the labels at the start of the line, and gives what follows them. */
static char *take_labels(struct reader *reader, char *line)
{
	struct source *source = reader->source;
	char *at = skip_space(line);
	for (size_t length; (length = label_length(at)) && at[length] == ':';
	     at = skip_space(at + length + 1)) {
		*APPEND(source->labels, source->label_count) =
			(struct label){ xstrndup(at, length), length, reader->directives.scope,
					source->count };
		memset(at, ' ', length + 1);
	}
	return at;
}

/* Blanks the control fields at `at`, if any, and gives what follows them. */
static char *take_control(struct statement *statement, char *at)
{
	char *end = *at == '[' ? strchr(at, ']') : NULL;
	if (!end)
		return at;
	size_t offset = 0;
	statement->has_control = true;
	statement->control = control_blank();
	struct error *err =
		control_apply(at + 1, (size_t)(end - at - 1), &statement->control, &offset);
	if (err)
		statement_fail(statement, (size_t)(at + 1 - statement->text) + offset, err);
	memset(at, ' ', (size_t)(end + 1 - at));
	return skip_space(end);
}

static bool is_raw(const char *text)
{
	return label_length(text) == strlen(".raw") && !strncasecmp(text, ".raw", strlen(".raw"));
}

static void read_raw(struct statement *statement, char *digits)
{
	const word_t fields = WORD_MASK(STALL_AT, REUSE_AT - STALL_AT);
	char *end = strchrnul(digits, ';');
	autofree char *hex = xstrndup(digits, (size_t)(end - digits));
	CLEANUP(bytes_free) struct bytes bytes = { 0 };
	autofree struct error *err = hex_parse(hex, &bytes);
	statement->is_raw = true;
	end = skip_space(end + (*end == ';'));
	if (err || bytes.size != sizeof(word_t))
		statement_fail(statement, (size_t)(digits - statement->text),
			       error_new(ERR_BAD_FORMAT, ".raw takes the 32 hex digits of one "
							 "instruction, in memory order"));
	else if (*end)
		statement_fail(statement, (size_t)(end - statement->text), error_after_semicolon());
	else if (statement->has_control)
		statement->word = (word_load(bytes.data) & ~fields) | (statement->control & fields);
	else
		statement->word = word_load(bytes.data);
}

static void check_arch(struct reader *reader, struct statement *statement)
{
	uint32_t arch = reader->directives.arch;
	if (reader->code_arch && arch != reader->code_arch)
		statement_fail(statement, 0,
			       error_new(ERR_BAD_FORMAT,
					 "this is code for sm_%u, after code for sm_%u; cut the "
					 "listing down to one architecture",
					 arch, reader->code_arch));
	else
		reader->code_arch = arch;
}

static void add_statement(struct reader *reader, struct statement *statement, char *at)
{
	if (*at == '#')
		statement_fail(statement, (size_t)(at - statement->text),
			       error_new(ERR_BAD_FORMAT,
					 "SASS has no preprocessor; run the text through cpp -P"));
	if (strchr(at, '\033'))
		statement_fail(statement, (size_t)(strchr(at, '\033') - statement->text),
			       error_new(ERR_BAD_FORMAT, "this is a terminal's colour code; save "
							 "the listing without colours"));
	statement->scope = reader->directives.scope;
	check_arch(reader, statement);
	directives_note_instruction(&reader->directives);
	at = take_control(statement, at);
	if (is_raw(at))
		read_raw(statement, at + strlen(".raw"));
	*APPEND(reader->source->statements, reader->source->count) = *statement;
}

/* Every tool ends the lines of its listing with a semicolon, which shows that they are whole. */
static bool is_cut_off(const struct reader *reader, const struct statement *statement)
{
	const struct source *source = reader->source;
	return statement->has_noted_address && !strchr(statement->text, ';') && source->count &&
	       strchr(source->statements[source->count - 1].text, ';');
}

static void read_line(struct reader *reader, char *line, bool is_last)
{
	struct statement statement = { .text = line, .line = reader->directives.line };
	blank_comments(reader, line, &statement);
	char *at = trim(take_labels(reader, line));
	bool taken = !*at;
	struct error *err =
		taken || is_raw(at) ? NULL : directives_read(&reader->directives, at, &taken);
	if (!err && is_last && !reader->directives.in_data && is_cut_off(reader, &statement))
		err = error_new(ERR_BAD_FORMAT, "the listing seems cut off in this line; give all "
						"of it, or end the line with a semicolon");
	if (err)
		add_failure(reader, statement.line, (size_t)(at - line), err);
	else if (!taken)
		add_statement(reader, &statement, at);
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
		reader.directives.line++;
		read_line(&reader, line, !ending);
	}
	if (reader.comment.closer)
		fail_open_comment(&reader);
	ret->arch = reader.code_arch ? reader.code_arch : reader.directives.arch;
	source_sort_labels(ret);
}
