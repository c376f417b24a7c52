/* The flags of a `cudalive:` comment. */
#include <ctype.h>
#include <strings.h>

#include "base/text.h"
#include "compiler/shape.h"

enum { LONGEST_LINE = 16384 };

const char *shape_flags_in(const char *line)
{
	static const char mark[] = "cudalive";
	line += strspn(line, " \t");
	if (strncasecmp(line, mark, strlen(mark)) != 0)
		return NULL;
	line += strlen(mark);
	line += strspn(line, " \t");
	if (*line == ':')
		return line[1] == ':' ? NULL : line + 1;
	return starts_with(line, "--") ? line : NULL;
}

static bool is_flag(const char *word)
{
	return starts_with(word, "--") && isalpha((uint8_t)word[2]);
}

static struct error *add_setting(struct words *settings, const char *value)
{
	size_t length = strcspn(value, "=");
	if (!length || !value[length])
		return error_new(ERR_INVALID_PARAMS,
				 "--set has '%.80s'; give NAME=VALUE, as in --set num_warps=8",
				 value);
	for (size_t i = 0; i < settings->count; i++)
		if (!strncmp(settings->items[i], value, length + 1))
			return error_new(ERR_INVALID_PARAMS, "--set gives %.*s twice; keep one",
					 (int)length, value);
	words_add(settings, "%s", value);
	return NULL;
}

static struct error *repeated(const char *name)
{
	return error_new(ERR_INVALID_PARAMS, "--%s is given twice; keep one", name);
}

static struct error *add_part(struct shape_text *text, enum shape_part part, const char *value)
{
	if (text->parts[part])
		return repeated(shape_part_names[part]);
	if (!*value && part != PART_ARGS)
		return error_new(ERR_INVALID_PARAMS, "--%s has no value; give an expression",
				 shape_part_names[part]);
	text->parts[part] = xstrdup(value);
	return NULL;
}

static struct error *set_switch(bool *set, const char *name, const char *value)
{
	if (*value)
		return error_new(ERR_INVALID_PARAMS, "--%s takes no value; remove '%.80s'", name,
				 value);
	if (*set)
		return repeated(name);
	*set = true;
	return NULL;
}

static struct error *add_flag(const char *name, const char *value, struct shape_text *text,
			      struct words *settings, bool *same_launch)
{
	for (enum shape_part part = 0; part < SHAPE_PARTS; part++)
		if (!strcmp(name, shape_part_names[part]))
			return add_part(text, part, value);
	if (settings && !strcmp(name, "set"))
		return add_setting(settings, value);
	if (same_launch && !strcmp(name, "same-launch"))
		return set_switch(same_launch, name, value);
	return error_new(ERR_INVALID_PARAMS,
			 "a cudalive: comment has no flag --%.80s; use --grid, --block, --shared, "
			 "--cluster%s%s or --args",
			 name, settings ? ", --set" : "", same_launch ? ", --same-launch" : "");
}

struct error *shape_flags_parse(const char *line, struct shape_text *text, struct words *settings,
				bool *same_launch)
{
	CLEANUP(words_free) struct words words = { 0 };
	if (strnlen(line, LONGEST_LINE + 1) > LONGEST_LINE)
		return error_new(ERR_LIMIT, "a cudalive: line has more than %d bytes; shorten it",
				 LONGEST_LINE);
	words_split(&words, line);
	if (words.count && !is_flag(*words.items))
		return error_new(ERR_INVALID_PARAMS,
				 "a cudalive: comment starts with '%.80s'; give flags, as in "
				 "cudalive: --block 256",
				 *words.items);
	autofree char *value = xcalloc(strlen(line) + 1, 1);
	for (size_t i = 0; i < words.count;) {
		char *rest = words.items[i++] + strlen("--");
		const char *name = strsep(&rest, "=");
		char *end = stpcpy(value, rest ? rest : "");
		while (i < words.count && !is_flag(words.items[i]))
			end = stpcpy(stpcpy(end, " "), words.items[i++]);
		TRY(add_flag(name, trim(value), text, settings, same_launch));
	}
	return NULL;
}
