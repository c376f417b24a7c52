#include "editor/positions.h"

#include "cubin/cubin.h"
#include "sass/tool_cache.h"
#include "wire/code.h"

void positions_free(struct positions *positions)
{
	for (size_t i = 0; i < positions->count; i++)
		words_free(&positions->chains[i]);
	free(positions->chains);
}

static struct positions *find(const char *label, const char *const *functions, size_t count,
			      struct positions *all)
{
	for (size_t i = 0; i < count; i++)
		if (starts_with(label, functions[i]) &&
		    strcmp(label + strlen(functions[i]), ":") == 0)
			return &all[i];
	return NULL;
}

static void read_listing(char *listing, const char *const *functions, size_t count,
			 struct positions *all)
{
	static const char file_mark[] = "//## File \"", line_mark[] = "\", line ";
	CLEANUP(words_free) struct words chain = { 0 };
	struct positions *positions = NULL;
	bool complete = true;
	for (char *line; (line = strsep(&listing, "\n"));) {
		line = trim(line);
		const char *number = strstr(line, line_mark);
		size_t index = starts_with(line, "/*")
				       ? strtoull(line + 2, NULL, 16) / INSTRUCTION_SIZE
				       : SIZE_MAX;
		if (starts_with(line, ".text.")) {
			positions = find(line + strlen(".text."), functions, count, all);
			words_cut(&chain, 0);
		} else if (*line == '$' && strstr(line, "$__cuda_")) {
			/* A routine of the compiler's own, such as division, has no lines. */
			words_cut(&chain, 0);
		} else if (starts_with(line, file_mark) && number) {
			const char *file = line + strlen(file_mark);
			words_cut(&chain, complete ? 0 : chain.count);
			words_add(&chain, "%.*s:%ld", (int)(number - file), file,
				  strtol(number + strlen(line_mark), NULL, 10));
			complete = !strstr(number, " inlined at ");
		} else if (positions && index < positions->count &&
			   !positions->chains[index].count) {
			words_add_all(&positions->chains[index], &chain);
		}
	}
}

struct error *positions_read(const struct bytes *image, const char *const *functions, size_t count,
			     struct positions *ret)
{
	CLEANUP(cubin_free) struct cubin cubin = { 0 };
	CLEANUP(tool_output_free) struct tool_output output = { 0 };
	autofree char *symbols = NULL;
	memset(ret, 0, count * sizeof *ret);
	if (!cubin_has_lines(image))
		return NULL;
	TRY(cubin_parse(image, &cubin));
	for (size_t i = 0; i < count; i++) {
		const struct cubin_function *found = cubin_find(&cubin, functions[i]);
		if (!found)
			continue;
		size_t instructions = found->size / INSTRUCTION_SIZE;
		ret[i] = (struct positions){ xcalloc(instructions, sizeof *ret->chains),
					     instructions };
		append_text(&symbols, "%s%u", symbols ? "," : "", found->symbol);
	}
	if (!symbols)
		return NULL;
	const char *argv[] = { "nvdisasm", "--print-code", "--print-line-info-inline",
			       "-fun",	   symbols,	   TOOL_INPUT,
			       NULL };
	TRY(tool_run_cached(&(struct tool_call){ argv, *image }, &output));
	read_listing((char *)output.out.data, functions, count, ret);
	return NULL;
}

const char *positions_at(const struct positions *positions, size_t instruction)
{
	return instruction < positions->count && positions->chains[instruction].count
		       ? *positions->chains[instruction].items
		       : NULL;
}

const char *positions_own(const struct positions *positions, size_t instruction)
{
	for (size_t i = 0;
	     instruction < positions->count && i < positions->chains[instruction].count; i++) {
		const char *place = positions->chains[instruction].items[i];
		if (!strstr(place, "/include/") ||
		    !(strstr(place, "/targets/") || starts_with(place, "/usr/")))
			return place;
	}
	return positions_at(positions, instruction);
}

const char *positions_caller(const struct positions *positions, size_t instruction)
{
	const char *own = positions_own(positions, instruction);
	if (!own)
		return NULL;
	const struct words *chain = &positions->chains[instruction];
	return own == chain->items[chain->count - 1] ? NULL : chain->items[chain->count - 1];
}
