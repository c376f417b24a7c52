/* Results about running kernels and their data. */
#include "client/print/print.h"

enum { MOST_PLACES = 16, LONGEST_BYTES = 48 };

char *text_of_value(json_t *value)
{
	enum { FEWEST_DIGITS = 6, MOST_DIGITS = 17 };
	if (json_is_integer(value))
		return xasprintf("%lld", json_integer_value(value));
	if (!json_is_real(value))
		return xstrdup(json_is_string(value) ? json_string_value(value) : "none");
	for (int digits = FEWEST_DIGITS;; digits++) {
		char *text = xasprintf("%.*g", digits, json_real_value(value));
		if (digits == MOST_DIGITS || strtod(text, NULL) == json_real_value(value))
			return text;
		free(text);
	}
}

/* Formats x, y and z, leaving out trailing axes that are 0 in an index or 1 in a size. */
char *text_of_index(json_t *object, const char *name, const char *separator)
{
	json_t *index = json_object_get(object, name);
	size_t count = json_array_size(index);
	char *text = xstrdup("");
	while (count > 1 && json_integer_value(json_array_get(index, count - 1)) ==
				    (strstr(name, "size") != NULL))
		count--;
	for (size_t i = 0; i < count; i++)
		append_text(&text, "%s%lld", i ? separator : "",
			    json_integer_value(json_array_get(index, i)));
	return text;
}

void print_launch(json_t *launch, const char *remark)
{
	autofree char *grid = text_of_index(launch, "grid_size", " x ");
	autofree char *block = text_of_index(launch, "block_size", " x ");
	print_line("%s on gpu %lld: grid %s, block %s, %s",
		   *text_of(launch, "kernel") ? text_of(launch, "kernel")
					      : "a kernel of the driver's",
		   int_of(launch, "device"), grid, block, remark);
}

static const char *without_folder(const char *source)
{
	return strrchr(source, '/') ? strrchr(source, '/') + 1 : source;
}

static void print_place(json_t *launch, json_t *place)
{
	const char *function = text_of(place, "kernel"), *source = text_of(place, "source");
	autofree char *block = text_of_index(place, "block", ",");
	autofree char *thread = text_of_index(place, "thread", ",");
	autofree char *first = xasprintf("%s / %s", block, thread);
	autofree char *at = xasprintf("%s%s", *function ? "+" : "",
				      text_of(place, *function ? "offset" : "address"));
	autofree char *notes =
		xstrdup(*function ? text_of(place, "text") : "the driver's own code");
	if (*function && strcmp(function, text_of(launch, "kernel")) != 0)
		append_text(&notes, "  in %s", function);
	if (*text_of(place, "inlined_at"))
		append_text(&notes, "  (inlined at %s)",
			    without_folder(text_of(place, "inlined_at")));
	if (int_of(place, "patch"))
		append_text(&notes, "  (patch %lld)", int_of(place, "patch"));
	if (bool_of(place, "faulted"))
		append_text(&notes, "  FAULTED");
	print_line("%7lld %8lld  %-14s %-8s %-18s %s", int_of(place, "warps"),
		   int_of(place, "threads"), first, at, *source ? without_folder(source) : "-",
		   notes);
}

void print_warps(json_t *result)
{
	json_t *launch, *place;
	if (!json_array_size(json_object_get(result, "launches")))
		print_line("no kernel is running just now");
	FOR_EACH (launch, result, "launches") {
		autofree char *warps = xasprintf("%lld warp%s", int_of(launch, "warps"),
						 plural((size_t)int_of(launch, "warps")));
		size_t count = json_array_size(json_object_get(launch, "places"));
		print_launch(launch, warps);
		print_line("%7s %8s  %-14s %-8s %-18s %s", "WARPS", "THREADS", "FIRST", "AT",
			   "SOURCE", "NEXT INSTRUCTION");
		FOR_EACH (place, launch, "places")
			if (place_index < MOST_PLACES)
				print_place(launch, place);
		if (count > MOST_PLACES)
			print_line("and %zu more place%s with fewer; --json lists all",
				   count - MOST_PLACES, plural(count - MOST_PLACES));
	}
}

void print_arguments(json_t *result)
{
	print_launch(result, bool_of(result, "running") ? "running" : "as it started");
	print_parameters(result);
}

void print_parameters(json_t *result)
{
	json_t *item;
	if (!json_array_size(json_object_get(result, "parameters")))
		print_line("no parameters");
	else
		print_line("%5s %6s  %-14s %s", "INDEX", "OFFSET", "TYPE", "VALUE");
	FOR_EACH (item, result, "parameters") {
		const char *bytes = text_of(item, "bytes"), *pointer = text_of(item, "pointer");
		autofree char *value =
			*text_of(item, "type")
				? text_of_value(json_object_get(item, "value"))
				: xasprintf("%.*s%s", LONGEST_BYTES, bytes,
					    strlen(bytes) > LONGEST_BYTES ? "..." : "");
		autofree char *type =
			*text_of(item, "declared") ? xstrdup(text_of(item, "declared"))
			: bool_of(item, "member")  ? xstrdup("  a pointer in it")
			: *text_of(item, "type")
				? xasprintf("%s?", *pointer ? "pointer" : text_of(item, "type"))
				: xasprintf("%zu bytes", strlen(bytes) / 2);
		if (*pointer && strcmp(pointer, "mapped") != 0)
			append_text(&value, "  %s", pointer);
		if (json_is_integer(json_object_get(item, "same_as")))
			append_text(&value, "  same as %lld", int_of(item, "same_as"));
		print_line("%5lld %6lld  %-14s %s", int_of(item, "index"), int_of(item, "offset"),
			   type, value);
	}
}

static char *label_of(json_t *result, size_t index, size_t size)
{
	const char *space = text_of(result, "space");
	unsigned long long address = strtoull(text_of(result, "address"), NULL, 16);
	if (strcmp(space, "global") == 0)
		return xasprintf("0x%llx", address + index * size);
	if (strcmp(space, "shared") == 0)
		return xasprintf("shared[0x%llx]", address + index * size);
	return xasprintf("%s%llu",
			 *space == 'r'	 ? "R"
			 : *space == 'u' ? "UR"
					 : "P",
			 address + index * size / 4);
}

static void print_values(json_t *result, const char *name, const char *lead)
{
	enum { PER_LINE = 8 };
	json_t *values = json_object_get(result, name);
	size_t count = json_array_size(values),
	       size = count ? strlen(text_of(result, "bytes")) / 2 / count : 0;
	for (size_t start = 0; start < count; start += PER_LINE) {
		autofree char *line = label_of(result, start, size);
		append_text(&line, "%s:", lead);
		for (size_t i = start; i < MIN(count, start + PER_LINE); i++) {
			autofree char *value = text_of_value(json_array_get(values, i));
			append_text(&line, " %s", value);
		}
		print_line("%s", line);
	}
}

void print_data(json_t *result)
{
	autofree char *block = text_of_index(result, "block", ",");
	autofree char *thread = text_of_index(result, "thread", ",");
	bool shared = strcmp(text_of(result, "space"), "shared") == 0;
	if (*block)
		print_line("%s, block %s%s%s", text_of(result, "kernel"), block,
			   shared ? "" : ", thread ", shared ? "" : thread);
	print_values(result, "before", " was");
	print_values(result, "values", json_object_get(result, "before") ? " now" : "");
}
