/* A growing list of strings, such as a command line. */
#pragma once

#include "base/base.h"

struct words {
	char **items; /* NULL-terminated once a word has been added */
	size_t count;
};

void words_add(struct words *words, const char *format, ...) PRINTF_LIKE(2, 3);
void words_add_all(struct words *words, const struct words *more);
bool words_have(const struct words *words, const char *word);

/* Keeps the first `count` words, and frees the rest. */
void words_cut(struct words *words, size_t count);
void words_free(struct words *words);

/* Splits at white space, with a shell's quotes and backslashes but none of its expansions. */
void words_split(struct words *words, const char *line);
