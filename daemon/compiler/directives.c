#include "compiler/directives.h"

static const char *directive_name(const struct spellings *spellings, const struct token *start)
{
	return start->id == TOKEN_DIRECTIVE ? spellings->items[start[1].id].text : "";
}

static void add_macro_traits(const struct spellings *spellings, const struct tokens *file,
			     uint8_t *traits)
{
	for (const struct token *at = file->items; at < file->items + file->count; at++) {
		if (strcmp(directive_name(spellings, at), "define") != 0 || at[2].id == '\n')
			continue;
		uint8_t *macro = &traits[(at += 2)->id];
		for (*macro |= TRAIT_MACRO; at->id != '\n'; at++)
			*macro |= traits[at->id];
	}
}

uint8_t *directives_find_traits(const struct spellings *spellings, const struct tokens *files,
				size_t count)
{
	/* A macro that hides __device__ deeper than this makes device code count as host code. */
	enum { DEEPEST = 4 };
	uint8_t *traits = xcalloc(spellings->count, 1);
	traits[TOKEN_DEVICE] = traits[TOKEN_CONSTANT] = TRAIT_DEVICE;
	traits[TOKEN_GLOBAL] = TRAIT_DEVICE | TRAIT_KERNEL;
	traits[TOKEN_HOST] = traits[TOKEN_MANAGED] = TRAIT_HOST;
	traits['{'] = traits['}'] = traits[';'] = TRAIT_STATEMENT;
	for (int depth = 0; depth < DEEPEST; depth++)
		for (size_t i = count; i--;)
			add_macro_traits(spellings, &files[i], traits);
	return traits;
}

static int bracket_step(uint32_t id)
{
	return (id == '(' || id == '[' || id == '{') - (id == ')' || id == ']' || id == '}');
}

static bool match_brackets(struct code *code)
{
	autofree uint32_t *open = xcalloc(code->count, sizeof *open);
	size_t depth = 0;
	bool balanced = true;
	for (uint32_t i = 0; balanced && i < code->count; i++) {
		uint32_t id = code->items[i].id;
		if (bracket_step(id) > 0)
			open[depth++] = i;
		if (bracket_step(id) >= 0)
			continue;
		balanced = depth && code->items[open[depth - 1]].id == (id == ')'   ? '('
									: id == ']' ? '['
										    : '{');
		if (balanced)
			code->items[open[--depth]].partner = i;
	}
	balanced &= !depth;
	for (uint32_t i = 0; !balanced && i < code->count; i++)
		code->items[i].partner = i;
	return balanced;
}

struct conditional {
	uint32_t branch;
	long depth; /* of brackets, at its #if */
	/* An earlier branch has opened or closed a bracket, which this one would do a second time.
	 */
	bool repeats_brackets;
};

struct splitter {
	struct spellings *spellings;
	struct split_file *file;
	struct conditional *stack; /* the first item stands for the file */
	size_t height;
	long depth;
	struct spellings macros; /* the macros that the file has defined so far */
	uint32_t *definitions;	 /* a count for each number in `macros` */
	size_t macro_count;
};

static void splitter_free(struct splitter *splitter)
{
	free(splitter->stack);
	free(splitter->definitions);
	spellings_free(&splitter->macros);
}

static void count_definition(struct splitter *splitter, uint32_t macro)
{
	const char *name = splitter->spellings->items[macro].text;
	uint32_t index = spellings_add(&splitter->macros, name, strlen(name));
	while (splitter->macro_count <= index)
		*APPEND(splitter->definitions, splitter->macro_count) = 0;
	splitter->definitions[index]++;
}

static void add_token(const struct splitter *splitter, struct code *code, struct token token)
{
	const struct spelling *spelling = &splitter->spellings->items[token.id];
	uint32_t macro = spelling->is_name ? spellings_find(&splitter->macros, spelling->text) : 0;
	uint32_t times = macro < splitter->macro_count ? splitter->definitions[macro] : 0,
		 index = (uint32_t)code->count;
	*APPEND(code->items, code->count) =
		(struct code_token){ token.id, token.line,
				     splitter->stack[splitter->height - 1].branch,
				     times > 1 ? times : 0, index };
}

/*
 * An #elif or #else counts as nested in the previous branch, since it depends on that branch's
 * condition too.
 */
static void enter_branch(struct splitter *splitter, struct directive *directive, bool first)
{
	uint64_t hash = hash_add(HASH_START, directive->code.items->branch);
	for (size_t i = 0; i < directive->code.count; i++)
		hash = hash_add(hash, directive->code.items[i].id);
	struct conditional top = splitter->stack[splitter->height - 1];
	if (first)
		*APPEND(splitter->stack, splitter->height) =
			(struct conditional){ .depth = splitter->depth,
					      .repeats_brackets = top.repeats_brackets };
	struct conditional *current = &splitter->stack[splitter->height - 1];
	current->branch = directive->defines = spellings_add_hash(splitter->spellings, hash);
	current->repeats_brackets |= current->depth != splitter->depth;
}

/*
 * Replaces a macro's parameters with token numbers that are not names, so that they do not count as
 * mentions.
 */
static void rename_parameters(struct spellings *spellings, struct code *macro)
{
	enum { MARK_AT = 2, FIRST_AT = 4, MOST = 64 };
	if (macro->count <= FIRST_AT || macro->items[MARK_AT].id != TOKEN_PARAMETERS)
		return;
	size_t end = MIN(macro->items[MARK_AT + 1].partner, FIRST_AT + 2 * MOST);
	for (size_t at = FIRST_AT; at < end; at++) {
		uint32_t name = macro->items[at].id;
		if (!spellings->items[name].is_name)
			continue;
		uint32_t number = spellings_add_hash(spellings, UINT64_MAX - at);
		for (size_t i = at; i < macro->count; i++)
			if (macro->items[i].id == name)
				macro->items[i].id = number;
	}
}

static void take_directive(struct splitter *splitter, const struct token *start)
{
	struct split_file *file = splitter->file;
	const char *name = directive_name(splitter->spellings, start);
	bool is_macro = (!strcmp(name, "define") || !strcmp(name, "undef")) && start[2].id != '\n';
	bool opens = starts_with(name, "if"), nested = splitter->height > 1;
	if (starts_with(name, "include"))
		file->last_include = start->line;
	if (nested && !strcmp(name, "endif"))
		splitter->height--;
	if (!is_macro && !opens && !(nested && starts_with(name, "el")))
		return;
	struct directive *directive = APPEND(file->directives, file->directive_count);
	directive->is_macro = is_macro;
	if (is_macro)
		count_definition(splitter, directive->defines = start[2].id);
	for (const struct token *at = start + 1; at->id != '\n'; at++)
		add_token(splitter, &directive->code, *at);
	match_brackets(&directive->code);
	if (is_macro)
		rename_parameters(splitter->spellings, &directive->code);
	else
		enter_branch(splitter, directive, opens);
}

struct split_file directives_split(struct spellings *spellings, const struct tokens *file)
{
	struct split_file split = { 0 };
	CLEANUP(splitter_free) struct splitter splitter = { spellings, &split };
	spellings_init(&splitter.macros);
	APPEND(splitter.stack, splitter.height)->branch = 0;
	for (const struct token *at = file->items; at < file->items + file->count; at++) {
		struct token token = *at;
		if (token.id == TOKEN_DIRECTIVE) {
			take_directive(&splitter, at);
			while (at->id != '\n')
				at++;
			continue;
		}
		if (bracket_step(token.id) && splitter.stack[splitter.height - 1].repeats_brackets)
			token.id = spellings_add_hash(spellings, token.id);
		splitter.depth += bracket_step(token.id);
		add_token(&splitter, &split.code, token);
	}
	split.balanced = match_brackets(&split.code);
	return split;
}

void split_file_free(struct split_file *file)
{
	for (size_t i = 0; i < file->directive_count; i++)
		free(file->directives[i].code.items);
	free(file->directives);
	free(file->code.items);
}
