#include "compiler/includes.h"

#include <ctype.h>
#include <libgen.h>
#include <stdio.h>
#include <unistd.h>

#include "base/file.h"

static bool add_if_there(const char *folder, const char *name, struct words *list)
{
	autofree char *path = path_under(folder, name);
	autofree char *real = realpath(path, NULL);
	if (real && !words_have(list, real))
		words_add(list, "%s", real);
	return real;
}

/* The quote or the bracket before the name that the line includes, or NULL. */
static char *find_included(char *line)
{
	line += strspn(line, " \t");
	if (*line != '#' || !starts_with(line += 1 + strspn(line + 1, " \t"), "include"))
		return NULL;
	return strpbrk(line, "\"<");
}

static void add_included(const char *name, bool quoted, const char *beside,
			 const struct words *folders, struct words *list)
{
	bool found = quoted && add_if_there(beside, name, list);
	for (size_t i = 0; !found && i < folders->count; i++)
		found = add_if_there(folders->items[i], name, list);
	autofree char *missing = path_under(beside, name);
	if (quoted && !found && !words_have(list, missing))
		words_add(list, "%s", missing);
}

void includes_list(const char *path, const struct words *included, const struct words *folders,
		   struct words *ret)
{
	words_add(ret, "%s", path);
	add_if_there("", path, ret);
	for (size_t i = 0; i < ret->count; i++) {
		autofree char *text = NULL;
		autofree char *copy = xstrdup(ret->items[i]);
		free(file_read_text(copy, LARGEST_INPUT, &text));
		const char *beside = dirname(copy);
		for (size_t forced = 0; !i && forced < included->count; forced++)
			add_included(included->items[forced], true, beside, folders, ret);
		for (char *cursor = text, *line; (line = strsep(&cursor, "\n"));) {
			char *mark = find_included(line);
			if (!mark)
				continue;
			mark[1 + strcspn(mark + 1, "\">")] = 0;
			add_included(mark + 1, *mark == '"', beside, folders, ret);
		}
	}
}

static bool is_name_character(char c)
{
	return isalnum((uint8_t)c) || c == '_';
}

static bool has_word(const char *text, const char *word)
{
	for (const char *at = text; (at = strstr(at, word)); at++)
		if ((at == text || !is_name_character(at[-1])) &&
		    !is_name_character(at[strlen(word)]))
			return true;
	return false;
}

const char *includes_find_name(const char *path, const struct words *included,
			       const struct words *folders, const struct words *names)
{
	CLEANUP(words_free) struct words files = { 0 };
	if (names->count)
		includes_list(path, included, folders, &files);
	for (size_t i = 0; i < files.count; i++) {
		autofree char *text = NULL;
		free(file_read_text(files.items[i], LARGEST_INPUT, &text));
		for (size_t n = 0; text && n < names->count; n++)
			if (has_word(text, names->items[n]))
				return names->items[n];
	}
	return NULL;
}

static bool lies_beside(const char *mark, const char *folder)
{
	autofree char *path = xasprintf("%s/%.*s", folder, (int)strcspn(mark + 1, "\""), mark + 1);
	return *mark == '"' && mark[1] != '/' && !strpbrk(folder, "\"\r\n") &&
	       access(path, F_OK) == 0;
}

char *includes_pin(const char *text, const char *folder)
{
	autofree char *copy = xstrdup(text);
	char *pinned = NULL;
	size_t size;
	FILE *out = open_memstream(&pinned, &size);
	if (!out)
		abort();
	for (char *cursor = copy, *line; (line = strsep(&cursor, "\n"));) {
		const char *mark = find_included(line);
		if (mark && lies_beside(mark, folder))
			fprintf(out, "%.*s\"%s/%s\n", (int)(mark - line), line, folder, mark + 1);
		else
			fprintf(out, "%s\n", line);
	}
	fclose(out);
	return pinned;
}
