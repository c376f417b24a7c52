#include "editor/wholeness.h"

#include <inttypes.h>

#include "editor/flow.h"

/* The name in a line that heads a function's listing, cut out in place; or NULL. */
static char *heading_name(char *line)
{
	char *comma = strrchr(line, ',');
	size_t digits = comma && comma[1] ? strspn(comma + 2, "0123456789") : 0;
	if (starts_with(line, "Function :"))
		return trim(line + strlen("Function :"));
	if (starts_with(line, ".text.") && line[strlen(line) - 1] == ':') {
		line[strlen(line) - 1] = 0;
		return line + strlen(".text.");
	}
	if (!starts_with(line, "// ") || !digits || strcmp(comma + 2 + digits, " registers") != 0)
		return NULL;
	*comma = 0;
	return line + strlen("// ");
}

static bool names_function(const char *name, const char *mangled)
{
	autofree char *demangled = demangle(mangled);
	autofree char *shown = printable(demangled, false);
	return strcasecmp(name, shown) == 0 || strcasecmp(name, mangled) == 0 ||
	       same_name(name, mangled);
}

struct error *wholeness_check_name(const char *text, const char *mangled)
{
	autofree char *copy = xstrdup(text);
	const char *other = NULL;
	for (char *rest = copy, *line; (line = strsep(&rest, "\r\n"));) {
		line = trim(line);
		/* Headings come before the first instruction. */
		if (starts_with(line, "/*") && strchr(line, ';'))
			break;
		const char *name = heading_name(line);
		if (name && names_function(name, mangled))
			return NULL;
		other = name ? name : other;
	}
	if (!other)
		return NULL;
	autofree char *own = demangle(mangled);
	return error_new(
		ERR_BAD_FORMAT,
		"the text is a listing of %s, not of %s, so nothing was changed; name that "
		"kernel, or pass --force to put its code here",
		other, own);
}

struct error *wholeness_check_source(const struct source *source, uint32_t arch)
{
	TRY(source_errors(source));
	if (!source->count)
		return error_new(ERR_BAD_FORMAT, "the text has no instruction, so nothing was "
						 "changed; give the kernel's whole listing");
	if (source->statements[0].scope != source->statements[source->count - 1].scope)
		return error_new(ERR_BAD_FORMAT,
				 "the text lists several functions; cut it down to this one");
	if (source->arch && source->arch != arch)
		return error_new(
			ERR_BAD_FORMAT,
			"the text is for sm_%u and the kernel for sm_%u; start from cudaliv disasm",
			source->arch, arch);
	return NULL;
}

struct error *wholeness_check_end(const struct revision *revision, size_t end)
{
	const struct listing *old = &revision->old.listing, *changed = &revision->changed.listing;
	autofree bool *reached = flow_reach(changed);
	/* Old code may seem to get to its end too, as after a call that never returns. */
	size_t harmless = flow_overruns(old) ? flow_end(old) : NOWHERE;
	for (size_t i = end; i <= changed->count; i++) {
		if (!reached[i] || (harmless != NOWHERE &&
				    (i == changed->count || revision->origins[i] >= harmless)))
			continue;
		return error_new(
			ERR_BAD_FORMAT,
			"the text stops at +0x%" PRIx64
			", and a thread could run on past it, so nothing was changed; give "
			"the kernel's whole listing, in which every path ends in an EXIT or "
			"a RET",
			linear_listing_offset(&revision->changed, end - 1));
	}
	return NULL;
}
