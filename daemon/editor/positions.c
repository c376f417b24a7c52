#include "editor/positions.h"

#include "engine/cubin.h"
#include "sass/toolkit.h"

void positions_free(struct positions *positions)
{
	for (size_t i = 0; i < positions->count; i++)
		free(positions->places[i]);
	free(positions->places);
}

static void read_listing(char *listing, const char *function, struct positions *positions)
{
	static const char file_mark[] = "//## File \"", line_mark[] = "\", line ";
	autofree char *start = xasprintf(".text.%s:", function);
	autofree char *place = NULL;
	bool inside = false;
	for (char *line; (line = strsep(&listing, "\n"));) {
		line = trim(line);
		const char *number = strstr(line, line_mark);
		size_t index =
			starts_with(line, "/*") ? strtoull(line + 2, NULL, 16) / 16 : SIZE_MAX;
		if (starts_with(line, ".text.")) {
			inside = strcmp(line, start) == 0;
		} else if (inside && starts_with(line, file_mark) && number) {
			const char *file = line + strlen(file_mark);
			free(place);
			place = xasprintf("%.*s:%ld", (int)(number - file), file,
					  strtol(number + strlen(line_mark), NULL, 10));
		} else if (inside && index < positions->count && !positions->places[index]) {
			positions->places[index] = TAKE(place);
		}
	}
}

struct error *positions_read(const struct bytes *image, const char *function, size_t instructions,
			     struct positions *ret)
{
	CLEANUP(cubin_free) struct cubin cubin = { 0 };
	CLEANUP(tool_output_free) struct tool_output output = { 0 };
	*ret = (struct positions){ xcalloc(instructions, sizeof *ret->places), instructions };
	if (!cubin_has_lines(image))
		return NULL;
	TRY(cubin_parse(image, &cubin));
	const struct cubin_function *found = cubin_find(&cubin, function);
	if (!found)
		return NULL;
	autofree char *symbol = xasprintf("%u", found->symbol);
	TRY(tool_run((const char *[]){ "nvdisasm", "--print-code", "--print-line-info", "-fun",
				       symbol, TOOL_INPUT, NULL },
		     image, NULL, &output));
	read_listing((char *)output.out.data, function, ret);
	return NULL;
}
