#include "compiler/declarator.h"

#include <ctype.h>

uint32_t scan_id(const struct scan *scan, size_t index)
{
	return index < scan->code->count ? scan->code->items[index].id : 0;
}

unsigned scan_traits(const struct scan *scan, size_t index)
{
	return scan_id(scan, index) < scan->trait_count ? scan->traits[scan_id(scan, index)] : 0;
}

bool scan_is_name(const struct scan *scan, size_t index)
{
	return scan->spellings->items[scan_id(scan, index)].is_name;
}

bool scan_is_launch(const struct scan *scan, size_t index)
{
	return scan_id(scan, index) == '<' && scan_id(scan, index + 1) == '<' &&
	       scan_id(scan, index + 2) == '<' && scan_id(scan, index - 1) != TOKEN_OPERATOR;
}

bool scan_has_launch(const struct scan *scan, size_t start, size_t end)
{
	while (start < end && !scan_is_launch(scan, start))
		start++;
	return start < end;
}

/* What the tokens of a declaration have shown so far. Brackets are stepped over. */
struct reader {
	const struct scan *scan;
	struct declaration *declaration;
	uint32_t name, qualifier; /* the candidate for the declared name */
	unsigned traits, angles;
	size_t parameters, body; /* the indices of their opening brackets, or 0 */
	bool in_value, in_bases, named;
	bool is_type, is_enum, is_alias, is_const, is_constexpr, is_operator, is_member, is_void;
	/* The declaration is a variable's, although it has parentheses or defines a type. */
	bool is_object;
};

static const char *text_at(const struct scan *scan, size_t index)
{
	return scan->spellings->items[scan_id(scan, index)].text;
}

static size_t partner(const struct scan *scan, size_t index)
{
	return scan->code->items[index].partner;
}

static void define(struct reader *reader, uint32_t id)
{
	if (id)
		ids_add(&reader->declaration->defines, id);
	if (!reader->declaration->name)
		reader->declaration->name = id;
}

static void define_candidate(struct reader *reader)
{
	if (reader->in_value || reader->in_bases || reader->named)
		return;
	define(reader, reader->name);
	define(reader, reader->qualifier);
	reader->is_member |= reader->qualifier != 0;
	reader->name = reader->qualifier = 0;
}

/*
 * Defines the names between brackets. In an enum's braces, only names that start an enumerator
 * count.
 */
static void define_inside(struct reader *reader, size_t open)
{
	const struct scan *scan = reader->scan;
	for (size_t i = open + 1; i < partner(scan, open); i++)
		if (scan_is_name(scan, i) &&
		    (scan_id(scan, open) != '{' || i == open + 1 || scan_id(scan, i - 1) == ','))
			define(reader, scan_id(scan, i));
}

static void take_name(struct reader *reader, size_t index)
{
	const struct scan *scan = reader->scan;
	uint32_t before = scan_id(scan, index - 1);
	if (starts_with(text_at(scan, index), "__") && scan_id(scan, index + 1) == '(')
		return;
	if (scan_traits(scan, index) & TRAIT_MACRO && reader->name)
		return;
	reader->qualifier = before == TOKEN_SCOPE || before == '~' ? reader->name : 0;
	reader->name = scan_id(scan, index);
}

static void take_parenthesis(struct reader *reader, size_t open)
{
	const struct scan *scan = reader->scan;
	bool after_name = scan_is_name(scan, open - 1);
	if (reader->in_value || reader->in_bases || reader->named)
		return;
	if (scan_id(scan, open + 1) == '*' || scan_id(scan, open + 1) == '&') {
		/* A pointer to a function or to an array. */
		define_inside(reader, open);
		reader->named = reader->is_object = true;
	} else if (scan_traits(scan, open - 1) & TRAIT_MACRO) {
		/* The macro may be an attribute, or make declarations of its arguments. */
		if (!reader->is_type && !reader->angles) {
			define_inside(reader, open);
			reader->parameters = open;
		}
	} else if (reader->angles) {
		/*
		 * If a comparison was mistaken for an angle bracket, the name before the
		 * parenthesis is the function's.
		 */
		if (after_name)
			ids_add(&reader->declaration->defines, scan_id(scan, open - 1));
	} else if (reader->is_operator || scan_id(scan, open - 1) == '>' ||
		   (after_name && !starts_with(text_at(scan, open - 1), "__"))) {
		/* Code that uses an operator mentions only the types of its operands. */
		if (reader->is_operator)
			define_inside(reader, open);
		define_candidate(reader);
		reader->is_object = scan_id(scan, open - 2) == TOKEN_DIM3 ||
				    isdigit((uint8_t)*text_at(scan, open + 1));
		reader->parameters = open;
		reader->named = true;
	}
}

/* Gives whether the declaration ends with these braces. */
static bool take_brace(struct reader *reader, size_t open)
{
	const struct scan *scan = reader->scan;
	uint32_t next = scan_id(scan, partner(scan, open) + 1);
	if (reader->in_value)
		return false;
	define_candidate(reader);
	if (reader->parameters || (scan_id(scan, open - 1) == ')' && !reader->is_type)) {
		reader->body = open;
		return next != ',' && next != '{' && next != TOKEN_CATCH;
	}
	if (reader->is_enum)
		define_inside(reader, open);
	reader->in_bases = false;
	reader->is_object = next != ';';
	return false;
}

static void take_specifier(struct reader *reader, size_t index)
{
	uint32_t id = scan_id(reader->scan, index);
	unsigned traits = scan_traits(reader->scan, index);
	reader->traits |= traits & TRAIT_STATEMENT ? 0 : traits;
	reader->is_enum |= id == TOKEN_ENUM;
	reader->is_type |=
		id == TOKEN_STRUCT || id == TOKEN_CLASS || id == TOKEN_UNION || id == TOKEN_ENUM;
	reader->is_alias |= id == TOKEN_TYPEDEF || id == TOKEN_USING || id == TOKEN_NAMESPACE;
	reader->is_constexpr |= id == TOKEN_CONSTEXPR;
	reader->is_operator |= id == TOKEN_OPERATOR;
	reader->is_const = id == TOKEN_CONST || (reader->is_const && id != '*');
	reader->is_void = id == TOKEN_VOID || (reader->is_void && id != '*');
	if (scan_is_name(reader->scan, index))
		take_name(reader, index);
}

/* Returns whether the declaration ends with this token, or with the bracket that closes it. */
static bool take_token(struct reader *reader, size_t index)
{
	uint32_t id = scan_id(reader->scan, index);
	if (id == '{')
		return take_brace(reader, index);
	if (id == ';') {
		define_candidate(reader);
		return true;
	}
	bool in_operator = reader->is_operator && !reader->named;
	if (id == '(') {
		take_parenthesis(reader, index);
	} else if ((id == '<' || id == '>') && !reader->in_value && !in_operator) {
		reader->angles += id == '<' ? 1 : -(reader->angles > 0);
	} else if (reader->angles || in_operator) {
		return false;
	} else if (id == '=' || id == ',' || id == ':' || id == '[') {
		define_candidate(reader);
		reader->in_value = id == '=' || (reader->in_value && id != ',');
		reader->in_bases |= id == ':' && !reader->in_value;
		reader->named &= id != ',';
	} else if (!reader->in_value && !reader->in_bases) {
		take_specifier(reader, index);
	}
	return false;
}

/* Whether the function takes a reference, or seems to write through a pointer. */
static bool may_hand_back(const struct scan *scan, size_t parameters, size_t body)
{
	for (size_t i = parameters; i < partner(scan, body); i++) {
		uint32_t id = scan_id(scan, i), next = scan_id(scan, i + 1);
		bool starts_statement = id == ';' || id == '{' || id == '}' || id == ')';
		if (id == TOKEN_ARROW || (id == ']' && next == '=') ||
		    (starts_statement &&
		     (next == '*' || (next == '(' && scan_id(scan, i + 2) == '*'))) ||
		    (i < body && (id == '&' || (id == '*' && next == '*'))))
			return true;
	}
	return false;
}

static bool has_token(const struct scan *scan, size_t start, size_t end, uint32_t id)
{
	while (start < end && scan_id(scan, start) != id)
		start++;
	return start < end;
}

/* Whether a class has a member function that only the CPU runs. */
static bool has_host_member(const struct scan *scan, size_t start, size_t end)
{
	bool shared = false, has_parameters = false;
	for (size_t i = start; i < end; i++) {
		uint32_t id = scan_id(scan, i);
		if (id == '{' && has_parameters && !shared)
			return true;
		shared |= scan_traits(scan, i) & TRAIT_DEVICE || id == TOKEN_CONSTEXPR;
		has_parameters |= id == '(' && scan_is_name(scan, i - 1) &&
				  !starts_with(text_at(scan, i - 1), "__");
		if (id == '{' && shared)
			i = partner(scan, i);
		if (id == '{' || id == ';')
			shared = has_parameters = false;
	}
	return false;
}

static enum declaration_kind kind_of(const struct reader *reader, size_t start, size_t end)
{
	const struct scan *scan = reader->scan;
	bool is_function = reader->body || (reader->parameters && !reader->is_object);
	if (reader->traits & TRAIT_DEVICE) {
		/* The host works out a kernel's default arguments, and can read a constant. */
		bool host_reads =
			reader->traits & TRAIT_HOST || reader->is_constexpr ||
			(is_function ? reader->traits & TRAIT_KERNEL &&
					       has_token(scan, start,
							 reader->body ? reader->body : end, '=')
				     : reader->is_const);
		return host_reads || scan_has_launch(scan, start, end) ? DECLARATION_SHARED
								       : DECLARATION_DEVICE;
	}
	if (is_function)
		return reader->body && !reader->is_constexpr ? DECLARATION_HOST
							     : DECLARATION_SHARED;
	if (reader->is_alias || reader->is_const || reader->is_constexpr ||
	    !reader->declaration->defines.count)
		return DECLARATION_SHARED;
	bool only_type = scan_id(scan, end - 2) == '}' || !scan_is_name(scan, end - 3);
	if (!reader->is_type || reader->is_object || !only_type)
		return DECLARATION_VARIABLE;
	return has_host_member(scan, start, end) ? DECLARATION_HOST : DECLARATION_SHARED;
}

/* A macro that holds whole declarations needs no semicolon, and may be followed by a body. */
static size_t read_invocation(struct reader *reader, size_t start, size_t limit)
{
	const struct scan *scan = reader->scan;
	size_t end = start + 1;
	if (end < limit && scan_id(scan, end) == '(') {
		define_inside(reader, end);
		end = partner(scan, end) + 1;
	}
	bool has_body = end < limit && scan_id(scan, end) == '{';
	end = has_body ? partner(scan, end) + 1 : end;
	reader->declaration->may_define_kernel = scan_traits(scan, start) & TRAIT_KERNEL;
	reader->declaration->kind = has_body && scan_traits(scan, start) & TRAIT_DEVICE &&
						    !(scan_traits(scan, start) & TRAIT_HOST) &&
						    !scan_has_launch(scan, start, end)
					    ? DECLARATION_DEVICE
					    : DECLARATION_HOST;
	return end;
}

size_t declarator_read(const struct scan *scan, size_t start, size_t limit,
		       struct declaration *declaration)
{
	struct reader reader = { scan, declaration };
	size_t end = start;
	if (scan_traits(scan, start) & TRAIT_MACRO && scan_traits(scan, start) & TRAIT_STATEMENT)
		return read_invocation(&reader, start, limit);
	for (bool done = false; !done && end < limit; end = partner(scan, end) + 1)
		done = take_token(&reader, end);
	declaration->kind = kind_of(&reader, start, end);
	declaration->is_extern = scan_id(scan, start) == TOKEN_EXTERN;
	declaration->is_constant = (reader.is_const || reader.is_constexpr || reader.is_enum) &&
				   !reader.parameters && !reader.is_member &&
				   scan_id(scan, start) != TOKEN_TEMPLATE;
	declaration->is_kernel = reader.traits & TRAIT_KERNEL;
	declaration->defines_device_code = reader.traits & TRAIT_DEVICE && reader.body;
	declaration->may_define_kernel = declaration->is_kernel && reader.body;
	declaration->no_results = reader.is_void && reader.body && reader.parameters &&
				  !reader.is_member &&
				  !may_hand_back(scan, reader.parameters, reader.body);
	declaration->is_type = reader.is_type && !reader.body;
	return end;
}
