#include "base/words.h"

#include <ctype.h>

void words_add(struct words *words, const char *format, ...)
{
	va_list args;
	va_start(args, format);
	words->items = xrealloc(words->items, (words->count + 2) * sizeof *words->items);
	words->items[words->count++] = xvasprintf(format, args);
	words->items[words->count] = NULL;
	va_end(args);
}

void words_add_all(struct words *words, const struct words *more)
{
	for (size_t i = 0; i < more->count; i++)
		words_add(words, "%s", more->items[i]);
}

bool words_have(const struct words *words, const char *word)
{
	for (size_t i = 0; i < words->count; i++)
		if (strcmp(words->items[i], word) == 0)
			return true;
	return false;
}

void words_cut(struct words *words, size_t count)
{
	for (; words->count > count; words->count--)
		free(TAKE(words->items[words->count - 1]));
}

void words_free(struct words *words)
{
	words_cut(words, 0);
	free(words->items);
	*words = (struct words){ 0 };
}

void words_split(struct words *words, const char *line)
{
	autofree char *word = xstrdup(line);
	while (*(line += strspn(line, " \t\r\n"))) {
		int length = 0;
		for (int quote = 0; *line && (quote || !strchr(" \t\r\n", *line)); line++) {
			if (*line == '\\' && line[1] && quote != '\'' &&
			    (!quote || ispunct((uint8_t)line[1])))
				word[length++] = *++line;
			else if (quote ? *line == quote : *line == '"' || *line == '\'')
				quote = quote ? 0 : (uint8_t)*line;
			else
				word[length++] = *line;
		}
		words_add(words, "%.*s", length, word);
	}
}
