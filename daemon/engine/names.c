#include "engine/names.h"

#include <ctype.h>
#include <fnmatch.h>
#include <inttypes.h>

enum { MOST_CANDIDATES = 12 };

/* Whether the first `length` characters of name end in query, from the start of a word. */
static bool ends_with_name(const char *name, size_t length, const char *query)
{
	for (size_t left = strlen(query); left;) {
		if (query[left - 1] == ' ')
			left--;
		else if (length && name[length - 1] == ' ')
			length--;
		else if (!length || name[--length] != query[--left])
			return false;
	}
	return !length || name[length - 1] == ' ' || name[length - 1] == ':';
}

struct query {
	const char *text, *bare;
};

static bool is_mangled_name(struct function *function, const struct query *query)
{
	return strcmp(function->elf.name, query->text) == 0;
}

static bool is_spelled(const char *name, const char *text)
{
	size_t whole = strlen(name), templated = cut_brackets(name, whole, '(', ')');
	return ends_with_name(name, whole, text) || ends_with_name(name, templated, text) ||
	       ends_with_name(name, cut_brackets(name, templated, '<', '>'), text);
}

static bool is_plain_name(struct function *function, const struct query *query)
{
	/* Demangling every name of a large program takes a second. */
	if (!strstr(function->elf.name, query->bare))
		return false;
	autofree char *stable = stable_name(function->elf.name);
	autofree char *untagged = without_abi_tags(stable);
	return is_spelled(function_demangled(function), query->text) ||
	       is_spelled(stable, query->text) || is_spelled(untagged, query->text);
}

bool function_is_named(struct function *function, const char *text)
{
	autofree char *bare = bare_name(text);
	return same_name(function->elf.name, text) ||
	       is_plain_name(function, &(struct query){ text, bare });
}

bool function_matches(struct function *function, const char *pattern)
{
	if (strcasestr(function->elf.name, pattern) ||
	    strcasestr(function_demangled(function), pattern))
		return true;
	const char *name = function_demangled(function);
	autofree char *stable = strstr(name, "[abi:") || strstr(name, "_SM_")
					? stable_name(function->elf.name)
					: NULL;
	autofree char *untagged = stable ? without_abi_tags(stable) : NULL;
	if (untagged &&
	    (strcasestr(untagged, pattern) || !fnmatch(pattern, untagged, FNM_CASEFOLD)))
		return true;
	if (!strpbrk(pattern, "*?["))
		return false;
	autofree char *bare = bare_name(function_demangled(function));
	return !fnmatch(pattern, function->elf.name, FNM_CASEFOLD) ||
	       !fnmatch(pattern, function_demangled(function), FNM_CASEFOLD) ||
	       !fnmatch(pattern, bare, FNM_CASEFOLD);
}

static bool is_part(struct function *function, const struct query *query)
{
	return function_matches(function, query->text);
}

static struct error *ambiguous(const char *text, struct function **found, size_t count)
{
	autofree char *list = NULL;
	for (size_t i = 0; i < MIN(count, MOST_CANDIDATES); i++) {
		autofree char *name = printable(function_demangled(found[i]), false);
		autofree char *id = file_id_of(found[i]->elf.name);
		autofree char *file = printable(id ? file_id_name(id) : "", false);
		append_text(&list, "\n  %#" PRIx64 "  gpu %u  sm_%u  %.400s%s%s",
			    found[i]->elf.address, found[i]->module->info.device,
			    found[i]->module->arch, name, id ? "  from " : "", file);
	}
	if (count > MOST_CANDIDATES)
		append_text(&list, "\n  and %zu more", count - MOST_CANDIDATES);
	return error_new(ERR_AMBIGUOUS,
			 "'%s' matches %zu loaded kernels; give more of the name, or an address:%s",
			 text, count, list);
}

static bool are_namesakes(struct function **found, size_t count)
{
	for (size_t i = 1; i < count; i++)
		if (!same_name(found[0]->elf.name, found[i]->elf.name))
			return false;
	return true;
}

/*
 * If the program has launched exactly one of the functions since the attach, puts that function
 * first and returns true.
 */
static bool pick_launched(struct function **found, size_t count)
{
	struct function *launched = NULL;
	for (size_t i = 0; i < count; i++) {
		if (found[i]->launches && launched)
			return false;
		launched = found[i]->launches ? found[i] : launched;
	}
	*found = launched ? launched : *found;
	return launched;
}

static struct error *find(struct function *const *functions, size_t function_count,
			  const char *text, bool any_namesake, bool lags, struct function **ret)
{
	static bool (*const kinds[])(struct function *, const struct query *) = { is_mangled_name,
										  is_plain_name,
										  is_part };
	autofree char *bare = bare_name(text);
	autofree struct function **found = NULL;
	struct query query = { text, bare };
	size_t count = 0;
	for (size_t kind = 0; kind < ARRAY_SIZE(kinds); kind++) {
		for (size_t i = 0; i < function_count; i++)
			if (functions[i]->loaded && kinds[kind](functions[i], &query))
				*APPEND(found, count) = functions[i];
		bool has_variants = kind + 1 < ARRAY_SIZE(kinds);
		if (count > 1 && !(has_variants && pick_launched(found, count)) &&
		    !(any_namesake && are_namesakes(found, count)))
			return ambiguous(text, found, count);
		/*
		 * If the catalog lags, the program may by now run a match that is listed as not
		 * loaded, in place of the loaded match.
		 */
		for (size_t i = 0; (lags || !count) && i < function_count; i++)
			if (!functions[i]->loaded && kinds[kind](functions[i], &query))
				return function_require_loaded(functions[i]);
		if (count) {
			*ret = found[0];
			return NULL;
		}
	}
	return error_new(ERR_NO_KERNEL, "no kernel matches '%s'; cudaliv kernels lists them", text);
}

struct error *function_find(struct function *const *functions, size_t function_count,
			    const char *text, struct function **ret)
{
	return find(functions, function_count, text, false, false, ret);
}

struct error *function_find_any(struct function *const *functions, size_t function_count,
				const char *text, struct function **ret)
{
	return find(functions, function_count, text, true, false, ret);
}

static bool is_named(struct function *function, const struct query *query)
{
	return is_mangled_name(function, query) || is_plain_name(function, query);
}

/*
 * Returns the only new kernel of a redirect that has this whole name. Returns NULL if a loaded
 * function of the program has the name too.
 */
static struct function *find_new_kernel(const struct catalog *catalog, const char *text)
{
	autofree char *bare = bare_name(text);
	struct query query = { text, bare };
	struct function *found = NULL;
	for (size_t i = 0; i < catalog->loaded_count; i++) {
		struct function *new = catalog_follow(catalog, catalog->loaded[i]);
		if (new == catalog->loaded[i] || !is_named(new, &query))
			continue;
		if (found)
			return NULL;
		found = new;
	}
	for (size_t i = 0; found && i < catalog->function_count; i++)
		if ((catalog->functions[i]->loaded || catalog->lags) &&
		    is_named(catalog->functions[i], &query))
			return NULL;
	return found;
}

struct error *location_find(const struct catalog *catalog, const char *text, struct location *ret)
{
	autofree char *copy = xstrdup(text);
	uint64_t offset = 0, address;
	char *plus = strrchr(copy, '+');
	char *number = plus ? trim(plus + 1) : NULL;
	if (number && number_parse(number, &offset))
		*plus = 0;
	else if (number && !strstr(copy, "operator"))
		return error_new(ERR_INVALID_PARAMS,
				 "'%s' is not an offset; write it as in scale+0x60 or scale+96",
				 number);
	const char *name = trim(copy);
	if (!*name)
		return error_new(ERR_INVALID_PARAMS,
				 "'%s' names no kernel; write a place as in scale+0x60", text);

	*ret = (struct location){ 0 };
	if (isdigit((unsigned char)*name) && number_parse(name, &address) &&
	    tolower(name[1]) == 'x') {
		if (!(ret->function = catalog_at(catalog, address)))
			return error_new(ERR_NO_KERNEL,
					 "no loaded kernel lies at %s; cudaliv kernels lists their "
					 "addresses",
					 name);
		ret->offset = address - ret->function->elf.address;
	} else if (!(ret->function = find_new_kernel(catalog, name))) {
		TRY(find(catalog->functions, catalog->function_count, name, false, catalog->lags,
			 &ret->function));
		ret->function = catalog_follow(catalog, ret->function);
	}
	uint64_t size = ret->function->elf.size;
	if (offset >= size - ret->offset)
		return error_new(ERR_OUT_OF_RANGE,
				 "%s lies beyond the end of %s; give an offset below %#" PRIx64,
				 text, function_demangled(ret->function), size);
	ret->offset += offset;
	return NULL;
}

struct error *functions_check_one_name(const char *text, struct function **found, size_t count)
{
	for (size_t i = 1; i < count; i++)
		if (!same_name(found[0]->elf.name, found[i]->elf.name))
			return error_new(
				ERR_AMBIGUOUS, "'%s' matches both %s and %s; give more of the name",
				text, function_demangled(found[0]), function_demangled(found[i]));
	return NULL;
}
