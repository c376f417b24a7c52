#include "linker/operand.h"

#include <ctype.h>

#include "cubin/encode.h"

enum { INDEX_AT = 24, WINDOW_INDEX_AT = 64, HANDLE_AT = 32, OFFSET_END = 54, BANK_AT = 54 };

/* The parts of "c[BANK][INDEX+OFFSET]" or "cx[HANDLE][INDEX+OFFSET]". */
struct parts {
	const char *start, *index, *end;
	size_t index_length;
	uint64_t offset;
};

static bool split(const char *text, const char *mark, struct parts *parts)
{
	const char *at = text;
	while ((at = strstr(at, mark)) && at > text && isalpha((uint8_t)at[-1]))
		at++;
	const char *inner = at ? strstr(at, "][") : NULL,
		   *end = inner ? strchr(inner + 2, ']') : NULL;
	if (!end)
		return false;
	inner += 2;
	size_t length = isalpha((uint8_t)*inner) ? strcspn(inner, "+]") : 0;
	*parts = (struct parts){ at, inner, end, length,
				 (uint64_t)strtoll(inner + length + (inner[length] == '+'), NULL,
						   16) };
	if (starts_with(inner, "RZ") || starts_with(inner, "URZ"))
		parts->index_length = 0;
	return true;
}

static uint64_t width_of(const char *text)
{
	static const struct {
		const char *mark;
		uint64_t width;
	} loads[] = { { "8 ", 1 }, { "16 ", 2 }, { ".64 ", 8 }, { ".128 ", 16 } };
	text += *text == '@' ? strcspn(text, " ") + 1 : 0;
	autofree char *name = xstrndup(text, strcspn(text, " ") + 1);
	uint64_t width = *name == 'D' || strstr(name, "64") || strstr(name, "WIDE") ? 8 : 4;
	for (size_t i = 0; strstr(name, "LDC") && i < ARRAY_SIZE(loads); i++)
		if (strstr(name, loads[i].mark))
			width = loads[i].width;
	return width;
}

bool operand_read(const char *text, struct operand *ret)
{
	struct parts parts;
	if (!split(text, "c[0x", &parts))
		return false;
	*ret = (struct operand){ (int)strtol(parts.start + 2, NULL, 16), parts.index_length,
				 parts.index_length ? parts.offset : (uint16_t)parts.offset,
				 width_of(text) };
	return true;
}

word_t operand_shift(word_t word, int64_t distance)
{
	int at = word_opcode(word) == LDCU ? 37 : 38;
	return word_set(word, at, OFFSET_END - at,
			word_get(word, at, OFFSET_END - at) + (uint64_t)distance);
}

word_t operand_to_window(word_t word, unsigned handle)
{
	unsigned opcode = word_opcode(word);
	word = word_set(word, BANK_AT, 5, 0) | ONE_BIT(UNIFORM_FORM_BIT);
	if (opcode == LDC || opcode == LDCU) {
		word = word_set(word, WINDOW_INDEX_AT, 8, word_get(word, INDEX_AT, 8));
		word = word_set(word, 0, OPCODE_BITS,
				opcode == LDC ? LDC_IN_WINDOW : LDCU_IN_WINDOW);
	} else if (opcode != ULDC) {
		return word_set(word, HANDLE_AT, 6, handle);
	}
	return word_set(word, INDEX_AT, 8, handle);
}

static const char *operands_of(const char *text)
{
	text += *text == '@' ? strcspn(text, " ") + 1 : 0;
	return text + strcspn(text, " ");
}

bool operand_moved(const char *before, const char *after, int handle, int64_t distance)
{
	struct parts old, new;
	if (!after || !split(before, "c[0x", &old))
		return false;
	autofree char *bank = handle < 0 ? xstrndup(old.start, (size_t)(old.index - old.start))
					 : xasprintf("cx[UR%d][", handle);
	uint64_t wanted = old.offset + (uint64_t)distance;
	/* nvdisasm gives some forms a modifier of their own, such as IMAD.MOV. */
	const char *ours = operands_of(before), *theirs = operands_of(after);
	return split(after, bank, &new) && !strncmp(before, after, strcspn(before, ". ")) &&
	       old.start - ours == new.start - theirs &&
	       !strncmp(ours, theirs, (size_t)(old.start - ours)) && !strcmp(old.end, new.end) &&
	       old.index_length == new.index_length &&
	       !strncmp(old.index, new.index, old.index_length) &&
	       (old.index_length ? wanted == new.offset
				 : (uint16_t)wanted == (uint16_t) new.offset);
}

uint64_t uniforms_in(const char *text)
{
	/* A descriptor takes up to eight uniform registers. */
	uint64_t mask = 0;
	for (; (text = strstr(text, "UR")); text++) {
		unsigned long number = isdigit((uint8_t)text[2]) ? strtoul(text + 2, NULL, 10) : 64;
		mask |= number < 64 ? UINT64_C(0xff) << number : 0;
	}
	return mask;
}
