#include "sass/directives.h"

#include <ctype.h>

#include "base/text.h"
#include "sass/source.h"

/* Directives that describe symbols, sections and source files. */
static const char *const descriptions[] = {
	".elftype",	".file",  ".global", ".globl",	   ".headerflags",    ".hidden",
	".loc",		".local", ".other",  ".protected", ".sectionentsize", ".sectionflags",
	".sectioninfo", ".size",  ".tkinfo", ".type",	   ".weak",	      NULL,
};

static const char *const data[] = { ".byte", ".short",	".word",  ".dword", ".long", ".quad",
				    ".zero", ".string", ".ascii", ".asciz", NULL };

/* What cuobjdump says of each part of a fatbin, with " = " and a value or alone. */
static const char *const properties[] = {
	"arch", "code version", "compile_size", "compressed",	"has debug info",
	"host", "identifier",	"producer",	"ptxasOptions", NULL,
};

/* What follows the words at the start of the text, in any letter case and spacing, or NULL. */
static const char *after_words(const char *text, const char *words)
{
	for (; *words; words++) {
		if (*words == ' ')
			text += strspn(text, " \t");
		else if (tolower((unsigned char)*text++) != tolower((unsigned char)*words))
			return NULL;
	}
	bool splits_word = isalpha((unsigned char)words[-1]) && label_length(text - 1) > 1;
	return splits_word ? NULL : text + strspn(text, " \t");
}

static const char *after_any(const char *text, const char *const *choices)
{
	const char *rest = NULL;
	while (*choices && !rest)
		rest = after_words(text, *choices++);
	return rest;
}

static bool is_rule(const char *text)
{
	return strlen(text) >= 4 && (!text[strspn(text, "=")] || !text[strspn(text, ".")]);
}

static bool is_property(const struct directives *directives, const char *text)
{
	const char *rest = after_any(text, properties);
	if (rest)
		return !*rest || *rest == '=';
	/* Another version of cuobjdump may print more properties. */
	rest = text;
	while (isalpha((unsigned char)*rest) || *rest == '_' || *rest == ' ')
		rest++;
	return directives->in_header && *rest == '=';
}

static void start_scope(struct directives *directives, bool in_data)
{
	directives->scope++;
	directives->in_data = in_data;
	directives->in_header = directives->in_code = false;
}

static struct error *read_arch(struct directives *directives, const char *name)
{
	uint32_t arch;
	if (!arch_parse(name, &arch))
		return error_new(ERR_BAD_FORMAT,
				 "this line takes one architecture and no more, such as sm_90");
	directives->arch = arch;
	directives->in_header = false;
	return NULL;
}

static struct error *read_directive(struct directives *directives, const char *text)
{
	const char *rest;
	uint64_t number;
	if ((rest = after_words(text, ".target")))
		return read_arch(directives, rest);
	if ((rest = after_words(text, ".section"))) {
		rest += *rest == '"';
		start_scope(directives, *rest == '.' && strncasecmp(rest, ".text", 5) != 0);
	} else if ((rest = after_words(text, ".line"))) {
		if (!number_parse(rest, &number))
			return error_new(ERR_BAD_FORMAT, ".line takes the next line's number");
		directives->line = (uint32_t)number - 1;
	} else if ((rest = after_words(text, ".align"))) {
		if (!number_parse(rest, &number) ||
		    (directives->in_code && number > sizeof(word_t)))
			return error_new(ERR_BAD_FORMAT,
					 ".align takes a number, and adds no padding among "
					 "instructions; write NOPs for that");
	} else if (after_any(text, data)) {
		if (!directives->in_data)
			return error_new(ERR_BAD_FORMAT,
					 "data cannot stand among instructions; give each 16 bytes "
					 "as .raw HEX");
	} else if (!after_any(text, descriptions)) {
		return error_new(ERR_BAD_FORMAT,
				 "the directive %.*s is not known; remove the line, or end it with "
				 "a colon if it is a label",
				 (int)MIN(label_length(text), 80), text);
	}
	return NULL;
}

/* Whether the line has a semicolon outside quotes, as an instruction that has slipped into it
 * would. */
static bool has_semicolon(const char *text)
{
	bool quoted = false;
	for (; *text && (quoted || *text != ';'); text++)
		quoted ^= *text == '"';
	return *text;
}

static struct error *read_line(struct directives *directives, const char *text, bool *taken)
{
	const char *rest;
	*taken = true;
	if (is_rule(text) || is_property(directives, text))
		return NULL;
	if (*text == '.')
		return read_directive(directives, text);
	if ((rest = after_words(text, "code for")))
		return read_arch(directives, rest);
	if (after_words(text, "Function :"))
		start_scope(directives, false);
	else if (after_words(text, "Fatbin") || after_words(text, "member"))
		*taken = directives->in_header = text[strlen(text) - 1] == ':';
	else
		*taken = false;
	return NULL;
}

struct error *directives_read(struct directives *directives, const char *text, bool *taken)
{
	TRY(read_line(directives, text, taken));
	if (*taken && has_semicolon(text))
		return error_new(ERR_BAD_FORMAT, "this line is no instruction, so it takes no "
						 "semicolon; give each instruction its own line");
	return NULL;
}

void directives_note_instruction(struct directives *directives)
{
	directives->in_code = true;
	directives->in_data = directives->in_header = false;
}
