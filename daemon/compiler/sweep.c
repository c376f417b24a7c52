#include "compiler/sweep.h"

#include <ctype.h>

enum { LONGEST = 16384 };

static const char spaces[] = " \t\r\n";

void sweep_free(struct sweep *sweep)
{
	for (size_t i = 0; i < sweep->axis_count; i++) {
		free(sweep->axes[i].name);
		words_free(&sweep->axes[i].values);
	}
	free(sweep->axes);
}

static size_t name_length(const char *at)
{
	size_t length = 0;
	while (isalnum((uint8_t)at[length]) || at[length] == '_')
		length++;
	return length;
}

static const char *skip_spaces(const char *at)
{
	return at + strspn(at, spaces);
}

static const struct sweep_axis *find_axis(const struct sweep *sweep, const char *name,
					  size_t length)
{
	for (size_t i = 0; i < sweep->axis_count; i++)
		if (!strncmp(sweep->axes[i].name, name, length) && !sweep->axes[i].name[length])
			return &sweep->axes[i];
	return NULL;
}

static struct error *mistake(const char *at, const char *what)
{
	return error_new(ERR_INVALID_PARAMS,
			 "--sweep %s %s%.40s%s; give each name once with its values, as in "
			 "'BLOCK=64,128 num_stages=2,3'",
			 what, *at ? "at '" : "at its end", at, *at ? "'" : "");
}

static struct error *read_axis(const char **text, struct sweep *sweep)
{
	const char *name = *text;
	size_t length = name_length(name);
	const char *at = skip_spaces(name + length);
	if (!length || isdigit((uint8_t)*name) || *at != '=')
		return mistake(name, "lacks NAME=");
	if (find_axis(sweep, name, length))
		return mistake(name, "has a name for the second time");
	struct sweep_axis *axis = APPEND(sweep->axes, sweep->axis_count);
	axis->name = xstrndup(name, length);
	do {
		at = skip_spaces(at + 1);
		length = strcspn(at, ", \t\r\n");
		if (!length || memchr(at, '=', length))
			return mistake(at, "lacks a value");
		words_add(&axis->values, "%.*s", (int)length, at);
		at = skip_spaces(at + length);
	} while (*at == ',');
	*text = at;
	sweep->combinations *= axis->values.count;
	return sweep->combinations > MOST_COMBINATIONS
		       ? error_new(ERR_LIMIT,
				   "--sweep has more than %d combinations; give fewer values",
				   MOST_COMBINATIONS)
		       : NULL;
}

struct error *sweep_parse(const char *text, struct sweep *ret)
{
	*ret = (struct sweep){ .combinations = 1 };
	if (strnlen(text, LONGEST + 1) > LONGEST)
		return error_new(ERR_LIMIT, "--sweep has more than %d bytes; shorten it", LONGEST);
	text = skip_spaces(text);
	do
		TRY(read_axis(&text, ret));
	while (*text);
	return NULL;
}

const char *sweep_value(const struct sweep *sweep, size_t combination, size_t axis)
{
	for (size_t i = axis + 1; i < sweep->axis_count; i++)
		combination /= sweep->axes[i].values.count;
	const struct words *values = &sweep->axes[axis].values;
	return values->items[combination % values->count];
}

char *sweep_substitute(const struct sweep *sweep, size_t combination, const char *expressions)
{
	char *text = xstrdup("");
	for (const char *at = expressions; *at;) {
		size_t length = MAX(name_length(at), 1);
		bool is_whole = at[length] != '.' && (at == expressions || at[-1] != '.');
		const struct sweep_axis *axis = is_whole ? find_axis(sweep, at, length) : NULL;
		if (axis)
			append_text(&text, "%s",
				    sweep_value(sweep, combination, (size_t)(axis - sweep->axes)));
		else
			append_text(&text, "%.*s", (int)length, at);
		at += length;
	}
	return text;
}
