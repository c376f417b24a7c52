#include "compiler/kernel_heads.h"

#include <ctype.h>

#include "compiler/directives.h"
#include "cubin/mangling.h"

/* A line of flags in a comment. */
struct remark {
	char *flags;
	uint32_t line;
};

/* What the tokens since the last brace or semicolon have shown. */
struct statement {
	const struct token *first;
	const struct token *word;		 /* the last token outside any brackets */
	const struct token *name, *open, *close; /* the last name with a list in parentheses */
	size_t parentheses, angles, globals;
	size_t remarks_above; /* how many remarks come before `name` */
	bool has_directive;   /* in or after the list of `name` */
};

struct scanner {
	struct kernel_heads *heads;
	const struct spellings *spellings;
	const uint8_t *traits;
	const char *path, *at;
	uint32_t line;		/* of `at` */
	bool starts_line;	/* no token comes before `at` in its line */
	uint32_t last_flags;	/* the line of the last remark, or 0 */
	struct remark *remarks; /* since the last statement */
	size_t remark_count;
	struct statement statement;
	struct words scopes; /* for each open brace: "name::" for a namespace, or else "" */
};

static char *place_of(const struct scanner *scanner, uint32_t line)
{
	return xasprintf("%s:%u", scanner->path, line);
}

/* Records the remarks from `first` on as strays, which are above no kernel, and drops them. */
static void drop_remarks(struct scanner *scanner, size_t first)
{
	for (size_t i = first; i < scanner->remark_count; i++) {
		words_add(&scanner->heads->strays, "%s:%u", scanner->path,
			  scanner->remarks[i].line);
		free(scanner->remarks[i].flags);
	}
	scanner->remark_count = first;
}

/* Flags may go on in the lines below the one that says cudalive:. */
static void take_comment_line(struct scanner *scanner, const char *line)
{
	line += strspn(line, " \t");
	line += strspn(line, "*!");
	line += strspn(line, " \t");
	const char *flags = shape_flags_in(line);
	if (!flags && scanner->last_flags && scanner->line == scanner->last_flags + 1 &&
	    starts_with(line, "--") && isalpha((uint8_t)line[2]))
		flags = line;
	if (!flags)
		return;
	scanner->last_flags = scanner->line;
	*APPEND(scanner->remarks, scanner->remark_count) =
		(struct remark){ xstrdup(flags), scanner->line };
}

static const char *end_of_comment(const char *at)
{
	if (at[1] == '*') {
		const char *end = strstr(at + 2, "*/");
		return end ? end : strchr(at, 0);
	}
	while (*(at = strchrnul(at + 1, '\n')) && at[-1] == '\\')
		;
	return at;
}

static void take_comment(struct scanner *scanner)
{
	bool is_block = scanner->at[1] == '*';
	size_t earlier = scanner->remark_count;
	const char *start = scanner->at + (is_block ? 2 : strspn(scanner->at, "/")),
		   *end = end_of_comment(scanner->at);
	autofree char *text = xstrndup(start, (size_t)(end - start));
	for (char *cursor = text, *line; (line = strsep(&cursor, "\n"));
	     scanner->line += !!cursor) {
		size_t length = strlen(line);
		while (length && strchr(cursor ? "\\" : is_block ? "*" : "", line[length - 1]))
			line[--length] = 0;
		take_comment_line(scanner, line);
	}
	scanner->at = end + (is_block && *end ? 2 : 0);
	/* A comment after the end of a statement speaks of that statement. */
	if (!scanner->starts_line && !scanner->statement.first)
		drop_remarks(scanner, earlier);
}

/* Steps over comments and white space. In a directive, the end of the line is a token. */
static void take_blanks(struct scanner *scanner, bool in_directive)
{
	for (;;) {
		const char *at = scanner->at;
		if (starts_with(at, "//") || starts_with(at, "/*")) {
			take_comment(scanner);
		} else if (starts_with(at, "\\\n")) {
			scanner->at += 2;
			scanner->line++;
		} else if (isspace((uint8_t)*at) && (*at != '\n' || !in_directive)) {
			scanner->at++;
			scanner->line += *at == '\n';
			scanner->starts_line |= *at == '\n';
		} else {
			return;
		}
	}
}

static const char *text_of(const struct scanner *scanner, const struct token *token)
{
	return scanner->spellings->items[token->id].text;
}

/* Tokens have no offsets, but the text has each of them in turn, with only blanks between. */
static void step_over(struct scanner *scanner, const struct token *token)
{
	if (token->id == TOKEN_PARAMETERS || token->id == '\n')
		return;
	size_t length = token->id == TOKEN_DIRECTIVE ? 1 : strlen(text_of(scanner, token));
	for (; length && *scanner->at; length--)
		scanner->line += *scanner->at++ == '\n';
	scanner->starts_line = false;
}

static void state_shape(const struct scanner *scanner, const struct remark *remark,
			struct kernel_head *head)
{
	autofree char *place = place_of(scanner, remark->line);
	struct error *err = shape_flags_parse(remark->flags, &head->shape, NULL, NULL);
	head->mistake = error_first(head->mistake, error_prefix(err, "%s: ", place));
	for (size_t i = 0; i < SHAPE_PARTS; i++)
		if (head->shape.parts[i] && !head->stated_at[i])
			head->stated_at[i] = xstrdup(place);
}

static void add_head(struct scanner *scanner)
{
	const struct statement *statement = &scanner->statement;
	struct kernel_head *head = APPEND(scanner->heads->items, scanner->heads->count);
	*head = (struct kernel_head){ xstrdup(text_of(scanner, statement->name)), xstrdup(""),
				      place_of(scanner, statement->name->line) };
	/* No real kernel is nested deeper than 32 scopes, and the bound keeps the cost linear. */
	for (size_t i = 0; i < MIN(scanner->scopes.count, 32); i++)
		append_text(&head->scope, "%s", scanner->scopes.items[i]);
	const struct token *start = statement->name;
	while (start - statement->first >= 2 && start[-1].id == TOKEN_SCOPE &&
	       scanner->spellings->items[start[-2].id].is_name)
		start -= 2;
	for (; start < statement->name; start++)
		append_text(&head->scope, "%s", text_of(scanner, start));
	if (!statement->has_directive)
		head->signature =
			signature_read(scanner->spellings, statement->open + 1, statement->close);
	drop_remarks(scanner, MIN(statement->remarks_above, scanner->remark_count));
	for (size_t i = 0; i < scanner->remark_count; i++) {
		state_shape(scanner, &scanner->remarks[i], head);
		free(scanner->remarks[i].flags);
	}
	scanner->remark_count = 0;
}

static void enter_scope(struct scanner *scanner, const struct token *brace)
{
	enum { LONGEST = 16 };
	const struct token *at = scanner->statement.first;
	autofree char *name = NULL;
	at += at->id == TOKEN_INLINE;
	if (at->id != TOKEN_NAMESPACE || brace - at > LONGEST) {
		words_add(&scanner->scopes, "%s", "");
		return;
	}
	while (++at < brace)
		append_text(&name, "%s", text_of(scanner, at));
	words_add(&scanner->scopes, "%s::", name ? name : "(anonymous namespace)");
}

static void end_statement(struct scanner *scanner, const struct token *token)
{
	const struct statement *statement = &scanner->statement;
	bool opens = token->id == '{';
	/* With two __global__ keywords, an #if chooses between heads for one body. */
	if (opens && statement->globals == 1 && statement->close)
		add_head(scanner);
	if (!opens || statement->first->id != TOKEN_EXTERN || token - statement->first != 2)
		drop_remarks(scanner, 0);
	if (opens)
		enter_scope(scanner, token);
	else if (token->id == '}' && scanner->scopes.count)
		words_cut(&scanner->scopes, scanner->scopes.count - 1);
	scanner->statement = (struct statement){ 0 };
}

static bool may_name_kernel(const struct scanner *scanner, const struct token *token)
{
	return scanner->spellings->items[token->id].is_name &&
	       !(scanner->traits[token->id] & TRAIT_MACRO) &&
	       !flag_is_among(text_of(scanner, token),
			      "__launch_bounds__ __cluster_dims__ __maxnreg__ __block_size__ "
			      "__attribute__ __declspec _Pragma");
}

static void open_parenthesis(struct scanner *scanner, const struct token *token)
{
	struct statement *statement = &scanner->statement;
	if (statement->parentheses++ || statement->angles || !statement->word ||
	    (token - 1 != statement->word && token[-1].id != '>') ||
	    !may_name_kernel(scanner, statement->word))
		return;
	statement->name = statement->word;
	statement->open = token;
	statement->close = NULL;
	statement->has_directive = false;
	statement->remarks_above = scanner->remark_count;
}

static void take_token(struct scanner *scanner, const struct token *token)
{
	struct statement *statement = &scanner->statement;
	unsigned traits = scanner->traits[token->id];
	if (!statement->first)
		statement->first = token;
	if (traits & TRAIT_STATEMENT && (!statement->parentheses || token->id == ';')) {
		end_statement(scanner, token);
	} else if (token->id == '(') {
		open_parenthesis(scanner, token);
	} else if (statement->parentheses) {
		statement->parentheses -= token->id == ')';
		if (!statement->parentheses && statement->open && !statement->close)
			statement->close = token;
	} else if (traits & TRAIT_KERNEL) {
		/* A comparison among a template's parameters leaves an angle open. */
		statement->angles = 0;
		statement->globals++;
	} else if (token->id == '<' || token->id == '>') {
		statement->angles += token->id == '<' ? 1 : -(size_t)(statement->angles > 0);
	} else if (!statement->angles && statement->globals) {
		statement->word = token;
	}
}

/* Returns the token that ends the directive. A directive separates a comment from what follows. */
static const struct token *take_directive(struct scanner *scanner, const struct token *token,
					  size_t earlier)
{
	for (step_over(scanner, token); token->id != '\n'; step_over(scanner, token)) {
		token++;
		take_blanks(scanner, true);
	}
	drop_remarks(scanner, scanner->statement.first ? earlier : 0);
	scanner->statement.has_directive = true;
	return token;
}

static void read_file(struct scanner scanner, const struct tokens *tokens)
{
	for (const struct token *at = tokens->items; at < tokens->items + tokens->count; at++) {
		size_t earlier = scanner.remark_count;
		take_blanks(&scanner, false);
		if (at->id == TOKEN_DIRECTIVE) {
			at = take_directive(&scanner, at, earlier);
		} else {
			step_over(&scanner, at);
			take_token(&scanner, at);
		}
	}
	take_blanks(&scanner, false);
	drop_remarks(&scanner, 0);
	free(scanner.remarks);
	words_free(&scanner.scopes);
}

bool kernel_heads_may_state(const struct source_snapshot *snapshot)
{
	for (size_t i = 0; i < snapshot->count; i++)
		for (const char *at = snapshot->files[i].text; (at = strcasestr(at, "cudalive"));
		     at++)
			if (shape_flags_in(at))
				return true;
	return false;
}

struct kernel_heads kernel_heads_read(const struct source_snapshot *snapshot)
{
	struct kernel_heads heads = { 0 };
	CLEANUP(spellings_free) struct spellings spellings;
	autofree struct tokens *files = xcalloc(snapshot->count + 1, sizeof *files);
	spellings_init(&spellings);
	for (size_t i = 0; i < snapshot->count; i++)
		files[i] = tokens_read(&spellings, snapshot->files[i].text);
	autofree uint8_t *traits = directives_find_traits(&spellings, files, snapshot->count);
	for (size_t i = 0; i < snapshot->count; i++) {
		const struct snapshot_file *file = &snapshot->files[i];
		read_file((struct scanner){ &heads, &spellings, traits, file->path, file->text, 1,
					    true },
			  &files[i]);
		free(files[i].items);
	}
	return heads;
}

void kernel_heads_free(struct kernel_heads *heads)
{
	for (struct kernel_head *head = heads->items; head < heads->items + heads->count; head++) {
		free(head->name);
		free(head->scope);
		free(head->place);
		signature_free(&head->signature);
		shape_text_free(&head->shape);
		for (size_t i = 0; i < SHAPE_PARTS; i++)
			free(head->stated_at[i]);
		free(head->mistake);
	}
	free(heads->items);
	words_free(&heads->strays);
	*heads = (struct kernel_heads){ 0 };
}

/* Whether the demangled name has exactly the head's namespaces. */
static bool is_in_scope(const struct kernel_head *head, const char *name)
{
	autofree char *start = xasprintf("%s%s", head->scope, head->name);
	name = past_return_type(name);
	return starts_with(name, start) && strchr("(<[", name[strlen(start)]);
}

struct head_list kernel_heads_find(const struct kernel_heads *heads, const char *mangled)
{
	CLEANUP(signature_free) struct signature signature = signature_of_name(mangled);
	autofree char *name = stable_name(mangled);
	autofree char *bare = bare_name(name);
	struct head_list list = { 0 };
	unsigned best = 0;
	for (const struct kernel_head *head = heads->items; head < heads->items + heads->count;
	     head++) {
		if (strcmp(head->name, bare) != 0)
			continue;
		unsigned fit = 2 * (!signature.known || is_in_scope(head, name)) +
			       signatures_agree(&head->signature, &signature);
		if (fit > best)
			list.count = 0;
		if (fit >= best)
			*APPEND(list.items, list.count) = head;
		best = MAX(best, fit);
	}
	return list;
}

void head_list_free(struct head_list *list)
{
	free(list->items);
}
