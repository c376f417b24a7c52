#include "timer/labels.h"

#include <ctype.h>

#include "cubin/mangling.h"

/* A word's rarity is judged among at most MOST_RELATIVES names with the same bare name. */
enum { MOST_RELATIVES = 64, SHORTEST_WORD = 3 };

static bool is_in_word(char letter)
{
	return isalnum((unsigned char)letter) || letter == '_';
}

static bool has_word(const char *text, const char *word)
{
	for (const char *at = text; (at = strstr(at, word)); at++)
		if ((at == text || !is_in_word(at[-1])) && !is_in_word(at[strlen(word)]))
			return true;
	return false;
}

/* Of equally rare words the longest is taken, which is seldom a type's or a namespace's. */
static char *rarest_word(const char *name, const char *const *family, size_t count)
{
	char *best = NULL;
	size_t fewest = count;
	for (const char *at = name, *end; *at; at = end + (end == at)) {
		for (end = at; is_in_word(*end);)
			end++;
		autofree char *word = xstrndup(at, (size_t)(end - at));
		size_t users = 0;
		if (end - at < SHORTEST_WORD)
			continue;
		for (size_t i = 0; i < count; i++)
			users += has_word(family[i], word);
		if (users < fewest || (best && users == fewest && strlen(word) > strlen(best))) {
			free(best);
			best = TAKE(word);
			fewest = users;
		}
	}
	return best;
}

void labels_make(const struct words *names, struct words *ret)
{
	CLEANUP(words_free) struct words bare = { 0 };
	for (size_t i = 0; i < names->count; i++) {
		autofree char *name = bare_name(names->items[i]);
		words_add(&bare, "%s", name);
	}
	for (size_t i = 0; i < names->count; i++) {
		const char *family[MOST_RELATIVES] = { names->items[i] };
		size_t count = 1;
		for (size_t other = 0; other < names->count && count < MOST_RELATIVES; other++)
			if (other != i && !strcmp(bare.items[i], bare.items[other]))
				family[count++] = names->items[other];
		autofree char *word = rarest_word(names->items[i], family, count);
		words_add(ret, word ? "%s<%s>" : "%s", bare.items[i], word);
	}
}
