#include "cubin/mangling.h"

#include <ctype.h>

/* The demangler of the C++ runtime, which has no header for C. */
char *cxa_demangle(const char *name, char *buffer, size_t *length,
		   int *status) __asm__("__cxa_demangle");

/* nvcc puts a file's id after each of these marks, to keep internal names apart. */
#define STATIC_MARK "__nv_static_"
#define INTERNAL_MARK "_INTERNAL_"
#define ANONYMOUS_MARK "_GLOBAL__N__"

/* The mark is followed by the length of the file's id, that id and the name, with a _ between. */
static const char *skip_static_mark(const char *mangled)
{
	char *id;
	if (!starts_with(mangled, STATIC_MARK))
		return mangled;
	size_t length = strtoul(mangled + strlen(STATIC_MARK), &id, 10);
	return strlen(id) > 2 && length < strlen(id) - 2 ? id + length + 2 : mangled;
}

/* Removes each part of the text from a `start` to the next `end`, with both. */
static char *remove_parts(char *text, const char *start, const char *end)
{
	char *out = text;
	const char *at = text;
	for (const char *part, *last; (part = strstr(at, start)) && (last = strstr(part, end));) {
		memmove(out, at, (size_t)(part - at));
		out += part - at;
		at = last + strlen(end);
	}
	memmove(out, at, strlen(at) + 1);
	return text;
}

char *demangle(const char *name)
{
	/* Longer names are not produced by compilers, and could exhaust the demangler's stack. */
	enum { LONGEST = 16384 };
	name = skip_static_mark(name);
	char *plain = starts_with(name, "_Z") && strlen(name) < LONGEST
			      ? cxa_demangle(name, NULL, NULL, NULL)
			      : NULL;
	return plain ? remove_parts(plain, INTERNAL_MARK, "::") : xstrdup(name);
}

char *without_abi_tags(const char *name)
{
	return remove_parts(xstrdup(name), "[abi:", "]");
}

const char *past_return_type(const char *name)
{
	return starts_with(name, "void ") ? name + strlen("void ") : name;
}

size_t cut_brackets(const char *text, size_t length, char open, char close)
{
	if (!length || text[length - 1] != close)
		return length;
	for (size_t depth = 0, at = length; at--;) {
		depth += text[at] == close;
		if (text[at] == open && --depth == 0)
			return at;
	}
	return length;
}

char *bare_name(const char *name)
{
	autofree char *text = without_abi_tags(name);
	size_t end = cut_brackets(text, cut_brackets(text, strlen(text), '(', ')'), '<', '>');
	size_t start = end;
	while (start && text[start - 1] != ' ' && text[start - 1] != ':')
		start--;
	return xstrndup(text + start, end - start);
}

bool is_template_instance(const char *name)
{
	size_t length = cut_brackets(name, strlen(name), '(', ')');
	return length && name[length - 1] == '>';
}

char *lambda_scope(const char *name)
{
	const char *end = strstr(name, "::{"), *start = end;
	if (!end)
		return NULL;
	for (int depth = 0; start > name; start--) {
		depth += (start[-1] == ')' || start[-1] == '>') -
			 (start[-1] == '(' || start[-1] == '<');
		if (depth < 0 || (!depth && start[-1] == ','))
			break;
	}
	start += strspn(start, " ");
	return xstrndup(start, (size_t)(end - start));
}

/* Thrust and CUB list the build's architectures in a namespace: THRUST_300001_SM_800_900_NS. */
static size_t inline_namespace_length(const char *text)
{
	static const char figures[] = "0123456789_";
	if (!starts_with(text, "THRUST_") && !starts_with(text, "CUB_"))
		return 0;
	const char *at = text + strcspn(text, "_");
	at += strspn(at, figures);
	at += *at == 'V' ? 1 + strspn(at + 1, figures) : 0;
	size_t length = strcspn(text, ":");
	return starts_with(at, "SM_") && starts_with(text + length, "::") ? length + 2 : 0;
}

char *without_inline_namespaces(const char *demangled)
{
	char *name = xstrdup(demangled), *out = name;
	for (const char *at = name; *at;) {
		*out++ = *at++;
		if (at[-1] == ':')
			at += inline_namespace_length(at);
	}
	*out = 0;
	return name;
}

char *stable_name(const char *mangled)
{
	autofree char *name = demangle(mangled);
	return without_inline_namespaces(name);
}

bool is_static_of_rdc(const char *mangled)
{
	return starts_with(mangled, STATIC_MARK);
}

bool has_internal_name(const char *mangled)
{
	return strstr(mangled, INTERNAL_MARK) || strstr(mangled, "_GLOBAL__N") ||
	       starts_with(mangled, STATIC_MARK) || starts_with(mangled, "_ZL");
}

bool same_name(const char *one, const char *other)
{
	if (!strcmp(one, other))
		return true;
	if (!has_internal_name(one) && !has_internal_name(other) &&
	    !(strstr(one, "_SM_") && strstr(other, "_SM_")))
		return false;
	autofree char *a = stable_name(one);
	autofree char *b = stable_name(other);
	return strcmp(a, b) == 0;
}

/* An id is a hash of eight digits, the length of the file's name and that name, with a _ between.
 */
static char *read_file_id(const char *id)
{
	enum { HASH_LENGTH = 8 };
	char *name;
	if (strspn(id, "0123456789abcdef") != HASH_LENGTH || id[HASH_LENGTH] != '_')
		return NULL;
	size_t length = strtoul(id + HASH_LENGTH + 1, &name, 10);
	return length && *name == '_' && length < strlen(name)
		       ? xstrndup(id, (size_t)(name - id) + 1 + length)
		       : NULL;
}

char *file_id_of(const char *mangled)
{
	const char *mark;
	if (starts_with(mangled, STATIC_MARK) && (mark = strstr(mangled + 2, "__")))
		return read_file_id(mark + 2);
	if ((mark = strstr(mangled, INTERNAL_MARK)))
		return read_file_id(mark + strlen(INTERNAL_MARK));
	mark = strstr(mangled, ANONYMOUS_MARK);
	return mark ? read_file_id(mark + strlen(ANONYMOUS_MARK)) : NULL;
}

const char *file_id_name(const char *id)
{
	return strchr(strchr(id, '_') + 1, '_') + 1;
}

enum name_match name_match_of(const char *one, const char *other)
{
	if (!strcmp(one, other))
		return NAMES_EQUAL;
	if (!same_name(one, other))
		return NAMES_DIFFER;
	autofree char *a = file_id_of(one);
	autofree char *b = file_id_of(other);
	return a && b && !strcmp(file_id_name(a), file_id_name(b)) ? NAMES_OF_ONE_FILE
								   : NAMES_ALIKE;
}

/* Steps over qualifiers, which a demangled name has after what they qualify. */
static const char *skip_qualifiers(const char *at)
{
	static const char *const qualifiers[] = { " const", " volatile", " restrict" };
	for (size_t i = 0; i < ARRAY_SIZE(qualifiers); i++) {
		size_t length = strlen(qualifiers[i]);
		if (starts_with(at, qualifiers[i]) && strchr(" *,)", at[length]))
			return skip_qualifiers(at + length);
	}
	return at;
}

/* Qualifiers among a template's arguments make another type, which may have another layout. */
static bool same_but_qualifiers(const char *one, const char *other)
{
	for (int angles = 0;; one++, other++) {
		one = angles ? one : skip_qualifiers(one);
		other = angles ? other : skip_qualifiers(other);
		if (*one != *other || !*one)
			return *one == *other;
		angles += (*one == '<') - (*one == '>');
	}
}

enum signature_match signature_match_of(const char *one, const char *other)
{
	size_t a = cut_brackets(one, strlen(one), '(', ')'),
	       b = cut_brackets(other, strlen(other), '(', ')');
	if (a == b && !strncmp(one, other, a))
		return same_but_qualifiers(one + a, other + b) ? SAME_BUT_QUALIFIERS
							       : SAME_BUT_PARAMETERS;
	if (is_template_instance(one) && is_template_instance(other))
		return SIGNATURES_DIFFER;
	autofree char *bare = bare_name(one);
	autofree char *other_bare = bare_name(other);
	return strcmp(bare, other_bare) == 0 ? SAME_BARE_NAME : SIGNATURES_DIFFER;
}

bool file_id_matches(const char *id, const char *path)
{
	const char *name = file_id_name(id),
		   *at = strrchr(path, '/') ? strrchr(path, '/') + 1 : path;
	while (*at && *name == (isalnum((uint8_t)*at) ? *at : '_')) {
		name++;
		at++;
	}
	return !*at && !*name;
}

/* Triton numbers the strings of its prints and assertions. */
static bool is_tritons_string(const char *name)
{
	static const char *const kinds[] = { "printfFormat_", "assertMessage_", "assertFile_",
					     "assertFunc_" };
	for (size_t i = 0; i < ARRAY_SIZE(kinds); i++)
		if (starts_with(name, kinds[i]) && isdigit((unsigned char)name[strlen(kinds[i])]))
			return true;
	return false;
}

bool is_literal(const char *mangled)
{
	return *mangled == '$' || is_tritons_string(mangled) ||
	       (starts_with(mangled, "__") && !starts_with(mangled, STATIC_MARK));
}

bool is_service(const char *name)
{
	return !strcmp(name, "vprintf") || !strcmp(name, "__assertfail") ||
	       !strcmp(name, "malloc") || !strcmp(name, "free");
}
