#include "inspector/term.h"

#include <strings.h>

enum { LARGEST_SHARED = 1 << 20 };

static const struct {
	const char *prefix;
	enum space space;
	uint32_t last;
} files[] = { { "R", SPACE_REGISTER, 254 },
	      { "UR", SPACE_UNIFORM, 62 },
	      { "P", SPACE_PREDICATE, 6 } };

/* As PTX, CUDA C++ and SASS name them. */
static const char *const specials[][3] = {
	{ "tid.x", "threadIdx.x", "SR_TID.X" },	   { "tid.y", "threadIdx.y", "SR_TID.Y" },
	{ "tid.z", "threadIdx.z", "SR_TID.Z" },	   { "ctaid.x", "blockIdx.x", "SR_CTAID.X" },
	{ "ctaid.y", "blockIdx.y", "SR_CTAID.Y" }, { "ctaid.z", "blockIdx.z", "SR_CTAID.Z" },
	{ "laneid", "lane", "SR_LANEID" },	   { "smid", "sm", "SR_VIRTUALSMID" },
};

struct error *cut_index(char *text, uint64_t *index)
{
	char *open = strrchr(text, '['), *close = open ? strchr(open, ']') : NULL;
	if (!open)
		return NULL;
	autofree char *inside =
		close && !close[1] ? xstrndup(open + 1, (size_t)(close - open - 1)) : NULL;
	if (!inside || !number_parse(trim(inside), index))
		return error_new(ERR_INVALID_PARAMS,
				 "'%s' needs one number between its brackets, as in shared[0x40]",
				 text);
	*open = 0;
	trim(text);
	return NULL;
}

static struct error *take_register(struct term *term)
{
	for (size_t i = 0; i < ARRAY_SIZE(files); i++) {
		size_t length = strlen(files[i].prefix);
		const char *digits = term->name + length;
		if (strncasecmp(term->name, files[i].prefix, length) != 0 || !*digits ||
		    digits[strspn(digits, "0123456789")])
			continue;
		unsigned long number = strtoul(digits, NULL, 10);
		if (number > files[i].last)
			return error_new(ERR_INVALID_PARAMS, "there is no %s; give one up to %s%u",
					 term->name, files[i].prefix, files[i].last);
		term->kind = TERM_PLACE;
		term->space = files[i].space;
		term->number = (uint32_t)number;
	}
	return NULL;
}

static struct error *take_shared(struct term *term)
{
	autofree char *name = xstrdup(term->name);
	uint64_t offset = 0;
	TRY(cut_index(name, &offset));
	if (strcasecmp(name, "shared") != 0)
		return NULL;
	if (offset >= LARGEST_SHARED)
		return error_new(
			ERR_INVALID_PARAMS,
			"no block has %s; give the offset in bytes from the start of shared memory",
			term->name);
	term->kind = TERM_PLACE;
	term->space = SPACE_SHARED;
	term->number = (uint32_t)offset;
	return NULL;
}

struct error *term_parse(const char *text, struct term *ret)
{
	autofree char *copy = xstrdup(text);
	char *colon = strrchr(copy, ':');
	bool typed = colon && (colon == copy || colon[-1] != ':');
	if (typed)
		*colon = 0;
	*ret = (struct term){ .name = xstrdup(trim(copy)) };
	if (typed)
		TRY(datatype_find(colon + 1, &ret->type));
	for (size_t i = 0; i < ARRAY_SIZE(specials); i++) {
		for (size_t n = 0; n < ARRAY_SIZE(*specials); n++) {
			if (strcasecmp(ret->name + (*ret->name == '%'), specials[i][n]) == 0) {
				ret->kind = TERM_SPECIAL;
				ret->special = specials[i][2];
			}
		}
	}
	TRY(take_register(ret));
	return take_shared(ret);
}

void term_free(struct term *term)
{
	free(TAKE(term->name));
}

struct error *term_check_type(const struct term *term, const struct datatype *type)
{
	bool word_only = term->kind == TERM_SPECIAL || term->space == SPACE_PREDICATE;
	if (word_only && (type->size != sizeof(uint32_t) || type->kind == KIND_REAL))
		return error_new(ERR_INVALID_PARAMS,
				 "%s is a 32-bit integer, not %s; leave the type out", term->name,
				 type->name);
	return NULL;
}
