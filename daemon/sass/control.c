#include "sass/control.h"

#include <ctype.h>

#include "base/text.h"

#define BLANKS " \t"
#define SEPARATORS BLANKS ","

enum { LONGEST_STALL_WITHOUT_YIELD = 11 };

char *control_format(word_t word)
{
	char *text = xasprintf("[stall=%u", (unsigned)word_get(word, STALL_AT, 4));
	/* The bit is set when the warp does not yield. */
	if (!word_get(word, YIELD_AT, 1))
		append_text(&text, " yield");
	if (word_get(word, WRITE_BARRIER_AT, 3) != NO_BARRIER)
		append_text(&text, " write=%u", (unsigned)word_get(word, WRITE_BARRIER_AT, 3));
	if (word_get(word, READ_BARRIER_AT, 3) != NO_BARRIER)
		append_text(&text, " read=%u", (unsigned)word_get(word, READ_BARRIER_AT, 3));
	const char *lead = " wait=";
	for (int barrier = 0; barrier < BARRIER_COUNT; barrier++) {
		if (word_get(word, WAIT_AT + barrier, 1)) {
			append_text(&text, "%s%d", lead, barrier);
			lead = ",";
		}
	}
	append_text(&text, "]");
	return text;
}

static bool read_mask(char *list, uint64_t *ret)
{
	*ret = 0;
	for (char *item; (item = strsep(&list, ","));) {
		uint64_t barrier;
		if (!number_parse(trim(item), &barrier) || barrier >= BARRIER_COUNT)
			return false;
		*ret |= UINT64_C(1) << barrier;
	}
	return true;
}

static struct error *apply_field(const char *name, char *text, word_t *word)
{
	uint64_t value = 0;
	bool none = text && strcasecmp(text, "none") == 0,
	     number = text && number_parse(text, &value);
	if (strcasecmp(name, "stall") == 0) {
		*word = word_set(*word, STALL_AT, 4, value);
		return number && value <= LONGEST_STALL
			       ? NULL
			       : error_new(ERR_BAD_FORMAT,
					   "stall takes 0 to 15 cycles, as in stall=4");
	}
	if (strcasecmp(name, "yield") == 0) {
		*word = word_set(*word, YIELD_AT, 1, text && !value);
		return !text || (number && value <= 1)
			       ? NULL
			       : error_new(ERR_BAD_FORMAT, "yield takes 0 or 1");
	}
	if (strcasecmp(name, "write") == 0 || strcasecmp(name, "read") == 0) {
		*word = word_set(
			*word, strlen(name) == strlen("read") ? READ_BARRIER_AT : WRITE_BARRIER_AT,
			3, none ? NO_BARRIER : value);
		return none || (number && value < BARRIER_COUNT)
			       ? NULL
			       : error_new(ERR_BAD_FORMAT,
					   "%s takes a barrier from 0 to 5, or none", name);
	}
	if (strcasecmp(name, "wait") != 0)
		return error_new(
			ERR_BAD_FORMAT,
			"'%s' is no control field; they are stall, yield, write, read and wait",
			name);
	if (!none && !(text && read_mask(text, &value)))
		return error_new(ERR_BAD_FORMAT,
				 "wait takes barriers from 0 to 5, as in wait=0,2, or none");
	*word = word_set(*word, WAIT_AT, BARRIER_COUNT, value);
	return NULL;
}

/* The end of a field's value. A comma that a digit follows continues a list. */
static const char *value_end(const char *at)
{
	for (;;) {
		at += strcspn(at, SEPARATORS);
		const char *comma = at + strspn(at, BLANKS);
		if (*comma != ',')
			return at;
		const char *next = comma + 1 + strspn(comma + 1, BLANKS);
		if (!isdigit((unsigned char)*next))
			return at;
		at = next;
	}
}

/* Applies the field at *at, and moves past it. `named` has the names so far, each in brackets. */
static struct error *take_field(const char **at, char **named, word_t *word)
{
	autofree char *name = xstrndup(*at, strcspn(*at, SEPARATORS "="));
	autofree char *mark = xasprintf("[%s]", name);
	autofree char *value = NULL;
	*at += strlen(name);
	*at += strspn(*at, BLANKS);
	if (**at == '=') {
		const char *start = *at + 1 + strspn(*at + 1, BLANKS);
		*at = value_end(start);
		value = xstrndup(start, (size_t)(*at - start));
	}
	if (*named && strcasestr(*named, mark))
		return error_new(ERR_BAD_FORMAT, "%s is given twice; keep one", name);
	append_text(named, "%s", mark);
	return apply_field(name, value, word);
}

struct error *control_apply(const char *text, size_t length, word_t *word, size_t *offset)
{
	autofree char *copy = xstrndup(text, length);
	autofree char *named = NULL;
	for (const char *at = copy; *(at += strspn(at, SEPARATORS));) {
		*offset = (size_t)(at - copy);
		TRY(take_field(&at, &named, word));
	}
	return NULL;
}

word_t control_blank(void)
{
	return (word_plain(0) & CONTROL_MASK) | ONE_BIT(YIELD_AT);
}

word_t control_safe(void)
{
	return (word_plain(0) & CONTROL_MASK) | WORD_MASK(WAIT_AT, BARRIER_COUNT);
}

word_t control_settle(word_t word)
{
	uint64_t stall = word_get(word, STALL_AT, 4);
	if (!stall || stall > LONGEST_STALL_WITHOUT_YIELD)
		word &= ~ONE_BIT(YIELD_AT);
	return word_get(word, YIELD_AT, 1) ? word : word & ~WORD_MASK(REUSE_AT, REUSE_BITS);
}
