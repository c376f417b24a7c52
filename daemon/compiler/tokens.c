#include "compiler/tokens.h"

#include <ctype.h>
#include <inttypes.h>
#include <stdio.h>

static bool is_word_character(char c)
{
	return isalnum((uint8_t)c) || c == '_' || c == '$' || (uint8_t)c > LAST_CHARACTER;
}

static uint32_t *find_slot(const struct spellings *spellings, const char *text, size_t length)
{
	uint64_t hash = HASH_START;
	for (size_t i = 0; i < length; i++)
		hash = hash_add(hash, (uint8_t)text[i]);
	for (;; hash++) {
		uint32_t *slot = &spellings->slots[hash & (spellings->slot_count - 1)];
		const char *known = spellings->items[*slot].text;
		if (!*slot || (!strncmp(known, text, length) && !known[length]))
			return slot;
	}
}

static void grow(struct spellings *spellings)
{
	free(spellings->slots);
	spellings->slot_count = MAX(4 * spellings->slot_count, 1024);
	spellings->slots = xcalloc(spellings->slot_count, sizeof *spellings->slots);
	for (uint32_t id = 1; id < spellings->count; id++)
		*find_slot(spellings, spellings->items[id].text,
			   strlen(spellings->items[id].text)) = id;
}

uint32_t spellings_add(struct spellings *spellings, const char *text, size_t length)
{
	if (2 * spellings->count >= spellings->slot_count)
		grow(spellings);
	uint32_t *slot = find_slot(spellings, text, length);
	if (!*slot) {
		*slot = (uint32_t)spellings->count;
		*APPEND(spellings->items, spellings->count) =
			(struct spelling){ xstrndup(text, length),
					   is_word_character(*text) && !isdigit((uint8_t)*text) };
	}
	return *slot;
}

uint32_t spellings_add_hash(struct spellings *spellings, uint64_t hash)
{
	char text[24];
	return spellings_add(spellings, text,
			     (size_t)snprintf(text, sizeof text, " %" PRIx64, hash));
}

uint32_t spellings_find(const struct spellings *spellings, const char *text)
{
	return *find_slot(spellings, text, strlen(text));
}

void spellings_init(struct spellings *spellings)
{
	/* clang-format off */
	static const char *const keywords[] = {
#define X(constant, text) text,
		NAMED_TOKENS(X)
#undef X
		"__forceinline__", "__noinline__", "__restrict__", "alignas", "auto", "bool", "char",
		"decltype", "double", "final", "float", "int", "long", "noexcept", "requires", "short",
		"signed", "sizeof", "static", "static_assert", "typename", "unsigned", "volatile",
	};
	/* clang-format on */
	*spellings = (struct spellings){ 0 };
	APPEND(spellings->items, spellings->count)->text = xstrdup("");
	for (int c = 1; c <= LAST_CHARACTER; c++)
		spellings_add(spellings, &(char){ (char)c }, 1);
	for (size_t i = 0; i < ARRAY_SIZE(keywords); i++) {
		uint32_t id = spellings_add(spellings, keywords[i], strlen(keywords[i]));
		spellings->items[id].is_name = false;
	}
}

void spellings_free(struct spellings *spellings)
{
	for (size_t i = 0; i < spellings->count; i++)
		free(spellings->items[i].text);
	free(spellings->items);
	free(spellings->slots);
}

/* Gives the end of a comment, a blank or a line splice, or `at` itself if none starts there. */
static const char *skip_blank(const char *at)
{
	if (starts_with(at, "/*")) {
		const char *end = strstr(at + 2, "*/");
		return end ? end + 2 : strchr(at, 0);
	}
	if (starts_with(at, "//")) {
		while (*(at = strchrnul(at + 1, '\n')) && at[-1] == '\\')
			;
		return at;
	}
	if (starts_with(at, "\\\n"))
		return at + 2;
	return at + (*at != '\n' && isspace((uint8_t)*at));
}

/* An apostrophe in the text of an #error is never closed, so a line's end ends a literal too. */
static const char *skip_literal(const char *at)
{
	char quote = *at++;
	while (*at && *at != quote && *at != '\n')
		at += *at == '\\' && at[1] ? 2 : 1;
	return at + (*at == quote);
}

static const char *skip_raw_string(const char *quote)
{
	enum { LONGEST_DELIMITER = 16 };
	const char *open = memchr(quote, '(', strnlen(quote, LONGEST_DELIMITER + 2));
	if (!open)
		return skip_literal(quote);
	autofree char *closer = xasprintf(")%.*s\"", (int)(open - quote - 1), quote + 1);
	const char *end = strstr(open, closer);
	return end ? end + strlen(closer) : strchr(open, 0);
}

static const char *skip_token(const char *start)
{
	const char *at = start;
	if (*at == '"' || *at == '\'')
		return skip_literal(at);
	while (is_word_character(*at) || (isdigit((uint8_t)*start) &&
					  (*at == '.' || (*at == '\'' && isalnum((uint8_t)at[1])))))
		at++;
	if (at > start)
		return *at == '"' && at[-1] == 'R' && at - start <= 3 ? skip_raw_string(at) : at;
	bool pair = (at[1] == '=' && strchr("=!<>", *at)) || (at[1] == *at && strchr(":#", *at)) ||
		    starts_with(at, "->");
	return at + 1 + pair;
}

struct tokens tokens_read(struct spellings *spellings, const char *text)
{
	struct tokens tokens = { 0 };
	uint32_t line = 1;
	bool starts_line = true, in_directive = false;
	for (const char *at = text, *end; *at || in_directive;) {
		uint32_t id = 0;
		if (!*at || *at == '\n') {
			end = at + (*at != 0);
			id = in_directive ? '\n' : 0;
			in_directive = false;
			starts_line = true;
		} else if ((end = skip_blank(at)) == at) {
			end = skip_token(at);
			id = spellings_add(spellings, at, (size_t)(end - at));
			if (id == '#' && starts_line)
				id = TOKEN_DIRECTIVE;
			if (id == '(' && in_directive && is_word_character(at[-1]) &&
			    tokens.count >= 3 &&
			    tokens.items[tokens.count - 3].id == TOKEN_DIRECTIVE)
				*APPEND(tokens.items, tokens.count) =
					(struct token){ TOKEN_PARAMETERS, line };
			in_directive |= id == TOKEN_DIRECTIVE;
			starts_line = false;
		}
		if (id)
			*APPEND(tokens.items, tokens.count) = (struct token){ id, line };
		for (; at < end; at++)
			line += *at == '\n';
	}
	return tokens;
}
