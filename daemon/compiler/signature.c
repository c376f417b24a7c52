#include "compiler/signature.h"

#include <ctype.h>

#include "compiler/flags.h"
#include "compiler/ptx.h"
#include "cubin/mangling.h"

/* The words of a built-in type add up to a number that stands for it. */
enum {
	WORD_LONG = 1, /* up to twice */
	WORD_SHORT = 1 << 2,
	WORD_CHAR = 1 << 3,
	WORD_BOOL = 1 << 4,
	WORD_FLOAT = 1 << 5,
	WORD_DOUBLE = 1 << 6,
	WORD_VOID = 1 << 7,
	WORD_SIGNED = 1 << 8,
	WORD_UNSIGNED = 1 << 9,
};

static const struct {
	const char *names;
	unsigned words;
} built_in[] = {
	{ "int int32_t", 0 },
	{ "long int64_t ptrdiff_t ssize_t intptr_t", WORD_LONG },
	{ "short int16_t", WORD_SHORT },
	{ "char", WORD_CHAR },
	{ "bool", WORD_BOOL },
	{ "float", WORD_FLOAT },
	{ "double", WORD_DOUBLE },
	{ "void", WORD_VOID },
	{ "signed", WORD_SIGNED },
	{ "unsigned uint uint32_t", WORD_UNSIGNED },
	{ "size_t uint64_t uintptr_t", WORD_UNSIGNED | WORD_LONG },
	{ "uint16_t", WORD_UNSIGNED | WORD_SHORT },
	{ "uint8_t", WORD_UNSIGNED | WORD_CHAR },
	{ "int8_t", WORD_SIGNED | WORD_CHAR },
};

/* Numeric types that are not built in, and vector types, each with its element type. */
static const struct {
	const char *names, *element;
} named_numbers[] = {
	{ "__half half __half2 half2 Half half_t", "f16" },
	{ "__nv_bfloat16 nv_bfloat16 __nv_bfloat162 nv_bfloat162 BFloat16 bfloat16_t", "bf16" },
	{ "float2 float3 float4", "f32" },
	{ "double2 double3 double4", "f64" },
};

static const char ignored[] = "__restrict__ __restrict restrict __grid_constant__ struct class "
			      "union enum typename";

/* What the tokens of one parameter have shown so far. */
struct declarator {
	unsigned words;
	bool has_type, is_named_type, is_pointer;
	unsigned qualifiers; /* since the last star */
	uint64_t levels;     /* a hash of the qualifiers before each star */
	const char *name;
	const char *type_word; /* the last word of the type's name */
	const char *element;
};

static uint32_t size_of(unsigned words)
{
	if (words & (WORD_CHAR | WORD_BOOL))
		return 1;
	return words & WORD_SHORT ? 2 : words & (WORD_DOUBLE | 3 * WORD_LONG) ? 8 : 4;
}

/* Returns the element type that a declarator's first * points to, such as "f32", or NULL. */
static const char *element_of(const struct declarator *declarator)
{
	static const char *const integers[][2] = {
		{ "s8", "u8" }, { "s16", "u16" }, { "s32", "u32" }, { "s64", "u64" }
	};
	unsigned words = declarator->words;
	for (size_t i = 0; declarator->type_word && i < ARRAY_SIZE(named_numbers); i++)
		if (flag_is_among(declarator->type_word, named_numbers[i].names))
			return named_numbers[i].element;
	if (!declarator->has_type || declarator->is_named_type || words & WORD_VOID)
		return NULL;
	if (words & (WORD_FLOAT | WORD_DOUBLE))
		return words & WORD_FLOAT ? "f32" : "f64";
	return integers[__builtin_ctz(size_of(words))][!!(words & (WORD_UNSIGNED | WORD_BOOL))];
}

static void add_star(struct declarator *declarator)
{
	declarator->element = declarator->is_pointer ? NULL : element_of(declarator);
	declarator->levels = hash_add(declarator->levels, 1 + declarator->qualifiers);
	declarator->qualifiers = 0;
	declarator->is_pointer = true;
}

static void take_word(struct declarator *declarator, const struct spelling *word)
{
	bool may_be_name = word->is_name && declarator->has_type;
	if (flag_is_among(word->text, "const volatile")) {
		declarator->qualifiers |= *word->text == 'c' ? 1 : 2;
		return;
	}
	if (flag_is_among(word->text, ignored))
		return;
	declarator->has_type = true;
	for (size_t i = 0; !may_be_name && i < ARRAY_SIZE(built_in); i++) {
		if (flag_is_among(word->text, built_in[i].names)) {
			declarator->words += built_in[i].words;
			declarator->is_named_type |= declarator->name != NULL;
			declarator->name = NULL;
			return;
		}
	}
	declarator->is_named_type |= !may_be_name || declarator->name;
	declarator->type_word = may_be_name ? declarator->type_word : word->text;
	declarator->name = may_be_name ? word->text : NULL;
}

static int nesting_step(uint32_t id)
{
	return (id == '(' || id == '[' || id == '{' || id == '<') -
	       (id == ')' || id == ']' || id == '}' || id == '>');
}

/* Takes a token outside any brackets, or one that opens them. */
static void take_token(struct declarator *declarator, const struct spellings *spellings,
		       const struct token *at)
{
	const struct spelling *spelling = &spellings->items[at->id];
	if (isalpha((uint8_t)*spelling->text) || spelling->is_name || *spelling->text == '_') {
		take_word(declarator, spelling);
		return;
	}
	if (at->id == '[' && declarator->has_type) {
		declarator->is_named_type |= declarator->is_pointer;
		add_star(declarator);
		return;
	}
	if (at->id == '*' || (at->id == '(' && at[1].id == '*'))
		add_star(declarator);
	declarator->is_named_type |= at->id != '*' || declarator->name;
	declarator->has_type &= at->id != TOKEN_SCOPE;
	declarator->name = NULL;
}

static struct formal formal_of(const struct declarator *declarator)
{
	struct formal formal = { declarator->name ? xstrdup(declarator->name) : NULL };
	unsigned words = declarator->words;
	if (!(words & WORD_CHAR))
		words &= ~(unsigned)WORD_SIGNED;
	bool is_built_in = declarator->has_type && !declarator->is_named_type;
	if (is_built_in)
		formal.type = hash_add(declarator->levels, words) | 1;
	if (declarator->is_pointer) {
		formal.kind = TYPE_POINTER;
		formal.size = sizeof(uint64_t);
		formal.element = declarator->element;
	} else if (is_built_in) {
		formal.kind = words & (WORD_FLOAT | WORD_DOUBLE)    ? TYPE_FLOAT
			      : words & (WORD_UNSIGNED | WORD_BOOL) ? TYPE_UNSIGNED
								    : TYPE_SIGNED;
		formal.size = size_of(words);
	}
	return formal;
}

/* Reads one parameter. Returns the comma after it, or `end`. */
static const struct token *read_formal(const struct spellings *spellings, const struct token *at,
				       const struct token *end, struct formal *ret)
{
	struct declarator declarator = { .levels = HASH_START };
	bool in_default = false;
	for (int depth = 0; at < end && (depth > 0 || at->id != ','); at++) {
		in_default |= depth <= 0 && at->id == '=';
		if (depth <= 0 && !in_default && (at->id != '(' || at + 1 < end))
			take_token(&declarator, spellings, at);
		depth = MAX(0, depth + nesting_step(at->id));
	}
	*ret = formal_of(&declarator);
	return at;
}

struct signature signature_read(const struct spellings *spellings, const struct token *start,
				const struct token *end)
{
	struct signature signature = { .known = true };
	if (end - start == 1 && start->id == TOKEN_VOID)
		return signature;
	while (start < end) {
		start = read_formal(spellings, start, end,
				    APPEND(signature.items, signature.count));
		start += start < end;
	}
	return signature;
}

struct signature signature_of_name(const char *mangled)
{
	CLEANUP(spellings_free) struct spellings spellings;
	spellings_init(&spellings);
	autofree char *name = stable_name(mangled);
	const char *list = name + cut_brackets(name, strlen(name), '(', ')');
	struct tokens tokens = tokens_read(&spellings, list);
	autofree struct token *items = tokens.items;
	if (tokens.count < 2)
		return (struct signature){ 0 };
	struct signature signature =
		signature_read(&spellings, items + 1, items + tokens.count - 1);
	/* A template's signature keeps a member such as Traits<T>::index_t, which may be any type.
	 */
	bool has_members = is_template_instance(name) && strstr(list, "::");
	for (struct formal *item = signature.items; item < signature.items + signature.count;
	     item++) {
		free(TAKE(item->name));
		if (!item->kind && !has_members)
			item->kind = TYPE_RECORD;
	}
	return signature;
}

static void take_ptx_token(struct formal *formal, const char *at)
{
	if (ptx_token_is(at, ".f32") || ptx_token_is(at, ".f64"))
		formal->kind = TYPE_FLOAT;
	else if (ptx_token_is(at, ".ptr"))
		formal->kind = TYPE_POINTER;
	else if (*at == '[')
		formal->kind = TYPE_UNKNOWN;
	else if (*at == '.' && (at[1] == 'u' || at[1] == 's') && isdigit((uint8_t)at[2]))
		formal->kind = TYPE_WORD;
}

struct signature signature_of_ptx(const char *text, const char *kernel)
{
	CLEANUP(ptx_free) struct ptx ptx = ptx_parse(text);
	const struct ptx_item *item = ptx_find(&ptx, kernel);
	struct signature signature = { .known = item };
	struct formal *formal = NULL;
	for (const char *at = item ? item->text : NULL;
	     item && at < item->text + item->head && *at != ')'; at += ptx_token(at)) {
		if (ptx_token_is(at, ".param"))
			formal = APPEND(signature.items, signature.count);
		else if (formal)
			take_ptx_token(formal, at);
	}
	return signature;
}

void signature_free(struct signature *signature)
{
	for (size_t i = 0; i < signature->count; i++) {
		free(signature->items[i].name);
		free(signature->items[i].alias);
	}
	free(signature->items);
	*signature = (struct signature){ 0 };
}

bool type_kinds_suit(enum type_kind one, enum type_kind other)
{
	if (!one || !other || one == TYPE_RECORD || other == TYPE_RECORD)
		return true;
	if (one == TYPE_FLOAT || other == TYPE_FLOAT)
		return one == other;
	return one == TYPE_WORD || other == TYPE_WORD ||
	       (one == TYPE_POINTER) == (other == TYPE_POINTER);
}

static bool is_plain(enum type_kind kind)
{
	return kind >= TYPE_SIGNED && kind <= TYPE_POINTER;
}

static bool formals_agree(const struct formal *one, const struct formal *other)
{
	if ((one->kind == TYPE_RECORD && is_plain(other->kind)) ||
	    (other->kind == TYPE_RECORD && is_plain(one->kind)))
		return false;
	return type_kinds_suit(one->kind, other->kind) &&
	       (!one->size || !other->size || one->size == other->size) &&
	       (!one->type || !other->type || one->type == other->type);
}

bool signatures_agree(const struct signature *one, const struct signature *other)
{
	if (!one->known || !other->known)
		return true;
	for (size_t i = 0; one->count == other->count && i < one->count; i++)
		if (!formals_agree(&one->items[i], &other->items[i]))
			return false;
	return one->count == other->count;
}

const char *type_kind_name(enum type_kind kind)
{
	static const char *const names[] = {
		[TYPE_UNKNOWN] = "of an unknown type", [TYPE_SIGNED] = "an integer",
		[TYPE_UNSIGNED] = "an integer",	       [TYPE_FLOAT] = "a float",
		[TYPE_POINTER] = "a pointer",	       [TYPE_WORD] = "an integer or a pointer",
		[TYPE_RECORD] = "a struct or an enum",
	};
	return names[kind];
}
