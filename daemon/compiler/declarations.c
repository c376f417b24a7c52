#include "compiler/declarations.h"

#include <ctype.h>

#include "compiler/declarator.h"

/* Turns one run of tokens, a file's code or a directive, into declarations. */
struct cutter {
	struct declarations *all;
	struct scan scan;
	uint32_t file, last_include;
	uint32_t scope;	      /* the number that stands for the namespace, or 0 */
	uint32_t *owners;     /* for each token, the index of its declaration */
	struct usage *usages; /* for each spelling */
};

/*
 * For one name: 1 + the index of the last declaration that declared it, and of the last lambda that
 * used it.
 */
struct usage {
	uint32_t declared_by, seen_by;
};

static void set_owner(const struct cutter *cutter, size_t start, size_t end, uint32_t owner)
{
	while (start < end)
		cutter->owners[start++] = owner;
}

/* Adds a declaration that owns the tokens from `start` up to `end`, and returns its index. */
static uint32_t add(const struct cutter *cutter, struct declaration declaration, size_t start,
		    size_t end)
{
	struct declarations *all = cutter->all;
	declaration.file = cutter->file;
	declaration.line = cutter->scan.code->items[start].line;
	declaration.after_includes = declaration.line > cutter->last_include;
	declaration.digest = hash_add(HASH_START, cutter->scope);
	if (cutter->scope)
		ids_add(&declaration.mentions, cutter->scope);
	set_owner(cutter, start, end, (uint32_t)all->count);
	*APPEND(all->items, all->count) = declaration;
	return (uint32_t)all->count - 1;
}

/* The index of the name that a launch calls, before any template arguments; or else `launch`. */
static size_t find_callee(const struct scan *scan, size_t first, size_t launch)
{
	size_t at = launch;
	for (int angles = 0; at > first;) {
		uint32_t id = scan_id(scan, --at);
		angles += (id == '>') - (id == '<');
		if (angles <= 0 && id != '<')
			return scan_is_name(scan, at) ? at : launch;
	}
	return launch;
}

/* Returns the index of the launch's argument list, or else the index where the search ended. */
static size_t find_arguments(const struct scan *scan, size_t at, size_t end)
{
	for (; at < end && scan_id(scan, at) != ';'; at = scan->code->items[at].partner + 1)
		if (scan_id(scan, at) == '(' && scan_id(scan, at - 1) == '>' &&
		    scan_id(scan, at - 2) == '>' && scan_id(scan, at - 3) == '>')
			break;
	return at;
}

static void cut_launches(const struct cutter *cutter, uint32_t parent, size_t start, size_t end)
{
	const struct scan *scan = &cutter->scan;
	for (size_t at = start, first = start; at < end; at++) {
		if (!scan_is_launch(scan, at))
			continue;
		size_t callee = find_callee(scan, first, at), open = find_arguments(scan, at, end);
		bool whole = callee < at && open < end && scan_id(scan, open) == '(';
		at = whole ? scan->code->items[open].partner : open;
		first = at + 1;
		if (whole)
			add(cutter,
			    (struct declaration){ DECLARATION_LAUNCH, .name = scan_id(scan, callee),
						  .parent = parent, .nested = true },
			    callee, first);
		else
			cutter->all->items[parent].other_launch = true;
	}
}

/* Cuts __device__ members, lambdas and kernel bodies out of a declaration that the host sees. */
static void cut_device_code(const struct cutter *cutter, uint32_t parent, size_t start, size_t end)
{
	const struct scan *scan = &cutter->scan;
	size_t member = start, first = end;
	bool for_host = false, keeps_head = cutter->all->items[parent].is_kernel,
	     is_type = cutter->all->items[parent].is_type;
	for (size_t at = start; at < end; at++) {
		uint32_t id = scan_id(scan, at);
		unsigned traits =
			scan_traits(scan, at) & TRAIT_STATEMENT ? 0 : scan_traits(scan, at);
		if (traits & TRAIT_DEVICE && first == end)
			first = is_type && scan_id(scan, at - 1) != ']' ? member : at;
		for_host |= traits & TRAIT_HOST || id == TOKEN_CONSTEXPR;
		if (id == '{' && first != end) {
			size_t after = scan->code->items[at].partner + 1;
			if (!for_host && after > at + 1 && !scan_has_launch(scan, at, after))
				add(cutter,
				    (struct declaration){ DECLARATION_DEVICE, .parent = parent,
							  .nested = true },
				    keeps_head ? at : first, after);
			at = after - 1;
		}
		if (id == '{' || id == '}' || id == ';') {
			member = at + 1;
			first = end;
			for_host = false;
		}
	}
}

/* Gives each token to its owner. `parent` owns all that has not been cut out of it. */
static void take_tokens(const struct cutter *cutter, uint32_t parent, size_t start, size_t end)
{
	struct declaration *items = cutter->all->items;
	uint64_t place = hash_add(HASH_START, items[parent].name);
	for (size_t at = start; at < end; at++) {
		const struct code_token *token = &cutter->scan.code->items[at];
		struct declaration *owner = &items[cutter->owners[at]];
		bool starts_run = at == start || cutter->owners[at - 1] != cutter->owners[at];
		place += owner == &items[parent];
		/* A launch that moves within its function may see other values. */
		if (starts_run && owner->kind == DECLARATION_LAUNCH)
			owner->digest = hash_add(owner->digest, place);
		owner->digest =
			hash_add(hash_add(hash_add(owner->digest, token->id), token->branch),
				 token->definition);
		if (token->branch && (starts_run || token[-1].branch != token->branch))
			ids_add(&owner->mentions, token->branch);
		if (scan_is_name(&cutter->scan, at) || token->id == TOKEN_PASTE)
			ids_add(&owner->mentions, token->id);
	}
}

/*
 * Whether the name at `at` follows a type. `loosely` also accepts a pointer type, and therefore the
 * right operand of a multiplication.
 */
static bool is_declared_at(const struct scan *scan, size_t at, bool loosely)
{
	uint32_t before = scan_id(scan, at - 1), next = scan_id(scan, at + 1);
	const char *text = scan->spellings->items[before].text;
	if (!next || next > LAST_CHARACTER || !strchr(",)=;({[:", (int)next))
		return false;
	if (isalpha((uint8_t)*text) || *text == '_')
		return strcmp(text, "return") != 0 && strcmp(text, "else") != 0;
	return loosely && (before == '*' || before == '&' || before == '>' ||
			   (before == ',' && (next == '=' || next == ';')));
}

/* Whether the device code that starts here is a lambda with [=] or [&], or a macro for one. */
static bool captures_by_default(const struct scan *scan, const struct declaration *parent,
				size_t start, size_t at)
{
	if (scan_id(scan, at - 1) != ']')
		return parent->kind == DECLARATION_HOST && !parent->is_type;
	while (at > start && scan_id(scan, at - 1) != '[')
		at--;
	return scan_id(scan, at) == '=' || scan_id(scan, at) == '&';
}

/*
 * Hashes the enclosing function's variables in the order in which the lambda first uses them.
 * Returns the index after the lambda.
 */
static size_t take_lambda(const struct cutter *cutter, uint32_t parent, size_t at, size_t end)
{
	const struct scan *scan = &cutter->scan;
	uint32_t lambda = cutter->owners[at];
	struct declaration *around = &cutter->all->items[cutter->owners[at - 1]];
	for (; at < end && cutter->owners[at] == lambda; at++) {
		struct usage *usage = &cutter->usages[scan_id(scan, at)];
		uint32_t before = scan_id(scan, at - 1);
		if (usage->declared_by != parent + 1 || usage->seen_by == lambda + 1 ||
		    before == '.' || before == TOKEN_ARROW || before == TOKEN_SCOPE)
			continue;
		usage->seen_by = lambda + 1;
		if (!is_declared_at(scan, at, false))
			around->digest = hash_add(around->digest, scan_id(scan, at));
	}
	return at;
}

/* The host copies a lambda's captures into its argument in the order of their first uses. */
static void take_captures(const struct cutter *cutter, uint32_t parent, size_t start, size_t end)
{
	const struct scan *scan = &cutter->scan;
	const struct declaration *items = cutter->all->items;
	bool is_constexpr = false;
	for (size_t at = start + 1; at < end;) {
		uint32_t id = scan_id(scan, at), owner = cutter->owners[at];
		bool in_device = items[owner].kind == DECLARATION_DEVICE;
		if (in_device && cutter->owners[at - 1] != owner &&
		    captures_by_default(scan, &items[parent], start, at)) {
			at = take_lambda(cutter, parent, at, end);
			continue;
		}
		is_constexpr = id == TOKEN_CONSTEXPR || (is_constexpr && id != ';' && id != '{');
		if (!in_device && !is_constexpr && scan_is_name(scan, at) &&
		    is_declared_at(scan, at, true))
			cutter->usages[id].declared_by = parent + 1;
		at++;
	}
}

static size_t cut_declaration(const struct cutter *cutter, size_t start, size_t limit)
{
	struct declaration declaration = { 0 };
	size_t end = declarator_read(&cutter->scan, start, limit, &declaration);
	uint32_t index = add(cutter, declaration, start, end);
	if (declaration.kind != DECLARATION_DEVICE) {
		cut_launches(cutter, index, start, end);
		cut_device_code(cutter, index, start, end);
		take_captures(cutter, index, start, end);
	}
	take_tokens(cutter, index, start, end);
	return end;
}

/* The index of the brace if a namespace or an extern "C" block starts here, or else 0. */
static size_t find_scope_brace(const struct scan *scan, size_t at, size_t limit)
{
	at += scan_id(scan, at) == TOKEN_INLINE;
	if (scan_id(scan, at) == TOKEN_EXTERN)
		return scan_id(scan, at + 2) == '{' && scan_id(scan, at + 1) > LAST_CHARACTER
			       ? at + 2
			       : 0;
	if (scan_id(scan, at) != TOKEN_NAMESPACE)
		return 0;
	while (at < limit && scan_id(scan, at) != '{' && scan_id(scan, at) != ';')
		at = scan->code->items[at].partner + 1;
	return at < limit && scan_id(scan, at) == '{' ? at : 0;
}

/*
 * A declaration in a namespace mentions the namespace, and so depends on each `using namespace` for
 * it.
 */
static void enter_scope(struct cutter *cutter, size_t start, size_t brace)
{
	uint32_t index = add(cutter, (struct declaration){ DECLARATION_SHARED }, start, brace);
	take_tokens(cutter, index, start, brace);
	struct declaration *scope = &cutter->all->items[index];
	cutter->scope = spellings_add_hash(&cutter->all->spellings, ~scope->digest);
	ids_add(&scope->defines, cutter->scope);
}

static void cut_code(struct cutter *cutter)
{
	const struct code *code = cutter->scan.code;
	struct outer {
		size_t limit;
		uint32_t scope;
	};
	autofree struct outer *stack = NULL;
	size_t height = 0, limit = code->count;
	for (size_t at = 0, brace; at < code->count;) {
		if (at == limit && height) {
			cutter->scope = stack[--height].scope;
			limit = stack[height].limit;
			at++;
		} else if ((brace = find_scope_brace(&cutter->scan, at, limit))) {
			*APPEND(stack, height) = (struct outer){ limit, cutter->scope };
			enter_scope(cutter, at, brace);
			limit = code->items[brace].partner;
			at = brace + 1;
		} else {
			at = code->items[at].id == ';' ? at + 1
						       : cut_declaration(cutter, at, limit);
		}
	}
}

/* Code whose brackets do not match is one piece of host code, which may define any of its names. */
static void take_whole(const struct cutter *cutter)
{
	size_t count = cutter->scan.code->count;
	uint32_t index = add(
		cutter,
		(struct declaration){ DECLARATION_HOST, .may_define_kernel = true,
				      .other_launch = scan_has_launch(&cutter->scan, 0, count) },
		0, count);
	take_tokens(cutter, index, 0, count);
	struct declaration *whole = &cutter->all->items[index];
	for (size_t i = 0; i < whole->mentions.count; i++)
		ids_add(&whole->defines, whole->mentions.items[i]);
}

static void take_directive(const struct cutter *cutter, const struct directive *directive)
{
	size_t count = directive->code.count;
	struct declaration declaration = {
		directive->is_macro ? DECLARATION_MACRO : DECLARATION_SHARED,
		.name = directive->is_macro ? directive->defines : 0,
		.other_launch = scan_has_launch(&cutter->scan, 0, count)
	};
	ids_add(&declaration.defines, directive->defines);
	uint32_t index = add(cutter, declaration, 0, count);
	cut_device_code(cutter, index, MIN(2, count), count);
	take_tokens(cutter, index, 0, count);
}

static void read_file(struct cutter cutter, const struct tokens *tokens)
{
	CLEANUP(split_file_free)
	struct split_file file = directives_split(&cutter.all->spellings, tokens);
	autofree uint32_t *owners = cutter.owners = xcalloc(tokens->count, sizeof *owners);
	cutter.last_include = file.last_include;
	for (size_t i = 0; i < file.directive_count; i++) {
		cutter.scan.code = &file.directives[i].code;
		take_directive(&cutter, &file.directives[i]);
	}
	cutter.scan.code = &file.code;
	if (file.balanced)
		cut_code(&cutter);
	else
		take_whole(&cutter);
}

struct declarations declarations_read(const char *const *texts, size_t count)
{
	struct declarations all = { 0 };
	autofree struct tokens *files = xcalloc(count, sizeof *files);
	spellings_init(&all.spellings);
	for (size_t i = 0; i < count; i++)
		files[i] = tokens_read(&all.spellings, texts[i]);
	autofree uint8_t *traits = directives_find_traits(&all.spellings, files, count);
	struct scan scan = { &all.spellings, traits, all.spellings.count };
	autofree struct usage *usages = xcalloc(all.spellings.count, sizeof *usages);
	for (uint32_t i = 0; i < count; i++) {
		read_file((struct cutter){ &all, scan, i, .usages = usages }, &files[i]);
		free(files[i].items);
	}
	return all;
}

void declarations_free(struct declarations *declarations)
{
	for (size_t i = 0; i < declarations->count; i++) {
		free(declarations->items[i].defines.items);
		free(declarations->items[i].mentions.items);
	}
	free(declarations->items);
	spellings_free(&declarations->spellings);
}
