#include "compiler/ptx.h"

#include <ctype.h>

#include "cubin/mangling.h"

static bool is_name_character(char c)
{
	return isalnum((uint8_t)c) || c == '_' || c == '$' || c == '%';
}

int ptx_token(const char *text)
{
	const char *end = text + 1;
	if (starts_with(text, "//"))
		return (int)strcspn(text, "\n");
	if (starts_with(text, "/*"))
		return (end = strstr(text + 2, "*/")) ? (int)(end + 2 - text) : (int)strlen(text);
	if (*text == '"') {
		end += strcspn(end, "\"\n");
		return (int)(end - text) + (*end == '"');
	}
	while ((*text == '.' || is_name_character(*text)) && is_name_character(*end))
		end++;
	return (int)(end - text);
}

bool ptx_token_is(const char *text, const char *word)
{
	return starts_with(text, word) && (size_t)ptx_token(text) == strlen(word);
}

static const char *skip_blanks(const char *text)
{
	while (isspace((uint8_t)*text) || starts_with(text, "//") || starts_with(text, "/*"))
		text += ptx_token(text);
	return text;
}

bool ptx_has_version(const char *text)
{
	return starts_with(skip_blanks(text), ".version");
}

static enum ptx_kind kind_of(const char *token)
{
	if (ptx_token_is(token, ".entry") || ptx_token_is(token, ".func"))
		return ptx_token_is(token, ".entry") ? PTX_KERNEL : PTX_FUNCTION;
	if (ptx_token_is(token, ".global") || ptx_token_is(token, ".const") ||
	    ptx_token_is(token, ".shared"))
		return PTX_VARIABLE;
	return ptx_token_is(token, ".file") || ptx_token_is(token, ".section") ? PTX_DEBUG
									       : PTX_OTHER;
}

/* The name is the first word outside parentheses that is no directive or number. */
static const char *read_head(const char *at, struct ptx_item *item)
{
	for (int depth = 0; *at && !strchr(";{=", *at); at += ptx_token(at)) {
		depth += (*at == '(') - (*at == ')');
		if (!depth && !item->kind)
			item->kind = kind_of(at);
		if (!depth && !item->name && item->kind >= PTX_VARIABLE && is_name_character(*at) &&
		    !isdigit((uint8_t)*at))
			item->name = xstrndup(at, (size_t)ptx_token(at));
	}
	return at;
}

static void read_item(struct ptx_item *item)
{
	const char *at = item->text;
	if (ptx_token_is(at, ".version") || ptx_token_is(at, ".target") ||
	    ptx_token_is(at, ".address_size") || ptx_token_is(at, ".file")) {
		item->kind = kind_of(at);
		item->length = item->head = (int)strcspn(at, "\n");
		return;
	}
	at = read_head(at, item);
	item->head = (int)(at - item->text);
	bool has_body = *at == '{';
	item->defined =
		has_body || (item->kind == PTX_VARIABLE && !ptx_token_is(item->text, ".extern"));
	for (int depth = 0; *at;) {
		char first = *at;
		at += ptx_token(at);
		depth += (first == '{') - (first == '}');
		if (depth <= 0 && first == (has_body ? '}' : ';'))
			break;
	}
	item->length = (int)(at - item->text);
}

struct ptx ptx_parse(const char *text)
{
	struct ptx ptx = { 0 };
	while (*(text = skip_blanks(text))) {
		struct ptx_item *item = APPEND(ptx.items, ptx.count);
		item->text = text;
		read_item(item);
		if (!item->name)
			item->name = xstrdup("");
		text += item->length;
	}
	return ptx;
}

void ptx_free(struct ptx *ptx)
{
	for (size_t i = 0; i < ptx->count; i++)
		free(ptx->items[i].name);
	free(ptx->items);
}

const struct ptx_item *ptx_find(const struct ptx *ptx, const char *name)
{
	const struct ptx_item *found = NULL;
	for (size_t i = 0; i < ptx->count && !(found && found->defined); i++)
		if (same_name(ptx->items[i].name, name))
			found = &ptx->items[i];
	return found;
}

uint32_t ptx_target(const char *text, enum specificity *specific)
{
	while (*text && !ptx_token_is(text, ".target"))
		text += ptx_token(text);
	char *end = strstr(text, "sm_");
	uint32_t arch = end ? (uint32_t)strtoul(end + 3, &end, 10) : 0;
	*specific = arch ? specificity_of(*end) : NOT_SPECIFIC;
	return arch;
}

bool ptx_target_suits(uint32_t target, enum specificity specific, uint32_t arch)
{
	if (specific == ARCH_SPECIFIC)
		return target == arch;
	return target <= arch && (specific != FAMILY_SPECIFIC || target / 10 == arch / 10);
}

bool ptx_mentions(const struct ptx_item *item, const char *name)
{
	for (const char *at = item->text; at < item->text + item->length; at += ptx_token(at))
		if (ptx_token_is(at, name))
			return true;
	return false;
}
