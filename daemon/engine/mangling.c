#include "engine/mangling.h"

/* From the C++ runtime, which has no header for C. */
char *cxa_demangle(const char *name, char *buffer, size_t *length,
		   int *status) __asm__("__cxa_demangle");

char *demangle(const char *name)
{
	/* Longer names are not produced by compilers, and could exhaust the demangler's stack. */
	enum { LONGEST = 16384 };
	char *plain = starts_with(name, "_Z") && strlen(name) < LONGEST
			      ? cxa_demangle(name, NULL, NULL, NULL)
			      : NULL;
	return plain ? plain : xstrdup(name);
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
	size_t end = cut_brackets(name, cut_brackets(name, strlen(name), '(', ')'), '<', '>');
	size_t start = end;
	while (start && name[start - 1] != ' ' && name[start - 1] != ':')
		start--;
	return xstrndup(name + start, end - start);
}

#define STATIC_MARK "__nv_static_"
#define INTERNAL_MARK "_INTERNAL_"

char *stable_name(const char *mangled)
{
	/* The mark is followed by the length of the file's id, that id and the name, with a _
	 * between. */
	if (starts_with(mangled, STATIC_MARK)) {
		char *id;
		size_t length = strtoul(mangled + strlen(STATIC_MARK), &id, 10);
		mangled = strlen(id) > 2 && length < strlen(id) - 2 ? id + length + 2 : mangled;
	}
	char *name = demangle(mangled);
	for (char *mark, *end; (mark = strstr(name, INTERNAL_MARK)) && (end = strstr(mark, "::"));)
		memmove(mark, end + 2, strlen(end + 2) + 1);
	return name;
}

static bool is_unstable(const char *name)
{
	return strstr(name, INTERNAL_MARK) || strstr(name, "_GLOBAL__N") ||
	       starts_with(name, STATIC_MARK) || starts_with(name, "_ZL");
}

bool same_name(const char *one, const char *other)
{
	if (!is_unstable(one) && !is_unstable(other))
		return strcmp(one, other) == 0;
	autofree char *a = stable_name(one);
	autofree char *b = stable_name(other);
	return strcmp(a, b) == 0;
}

bool is_literal(const char *mangled)
{
	return *mangled == '$' ||
	       (starts_with(mangled, "__") && !starts_with(mangled, STATIC_MARK));
}

bool is_service(const char *name)
{
	return !strcmp(name, "vprintf") || !strcmp(name, "__assertfail") ||
	       !strcmp(name, "malloc") || !strcmp(name, "free");
}
