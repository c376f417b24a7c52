#include "sass/oracle.h"

#include <stdio.h>

#include "sass/tool_cache.h"

enum { MOST_PASSES = 12 };
/* Compilers set this bit for a descriptor other than the default, and then nvdisasm shows it. */
enum { SHOW_DESCRIPTOR_BIT = 101 };

/* How nvdisasm names an illegal word. */
static const char illegal_mark[] = "at address 0x";

void decoding_free(struct decoding *decoding)
{
	free(decoding->texts);
	free(decoding->storage);
	free(decoding->amended);
	*decoding = (struct decoding){ 0 };
}

/* One illegal word suppresses all output, but every one is named. They give way to NOPs. */
static size_t strike_illegal(const char *errors, word_t *words, bool *illegal, size_t count)
{
	size_t struck = 0;
	for (const char *end = errors + strlen(errors);
	     (errors = memmem(errors, (size_t)(end - errors), illegal_mark,
			      strlen(illegal_mark)));) {
		errors += strlen(illegal_mark);
		size_t index = strtoull(errors, NULL, 16) / sizeof *words;
		if (index < count && !illegal[index]) {
			illegal[index] = true;
			words[index] = word_plain(NOP_OPCODE);
			struck++;
		}
	}
	return struck;
}

static void index_lines(char *listing, const bool *illegal, size_t count, const char **texts)
{
	for (char *line, *end; (line = strsep(&listing, "\n"));) {
		line += strspn(line, " \t");
		if (!starts_with(line, "/*"))
			continue;
		size_t index = strtoull(line + 2, &end, 16) / sizeof(word_t);
		if (!starts_with(end, "*/") || index >= count || illegal[index] ||
		    !strchr(end, ';'))
			continue;
		*strchr(end, ';') = 0;
		texts[index] = trim(end + 2);
	}
}

static struct error *decode(uint32_t arch, const word_t *words, size_t count, struct decoding *ret)
{
	autofree word_t *copy = xmemdup(words, count * sizeof *words);
	autofree bool *illegal = xcalloc(count, sizeof *illegal);
	/* The variant with the "a" knows every instruction of the chip. */
	autofree char *name = xasprintf("SM%u%s", arch, arch >= 90 ? "a" : "");
	const char *argv[] = { "nvdisasm", "--binary", name, "--no-dataflow", TOOL_INPUT, NULL };
	*ret = (struct decoding){ xcalloc(count, sizeof *ret->texts) };
	for (int pass = 1; count; pass++) {
		CLEANUP(tool_output_free) struct tool_output output = { 0 };
		TRY(tool_run_cached(argv, &(struct bytes){ (uint8_t *)copy, count * sizeof *copy },
				    illegal_mark, &output));
		if (output.succeeded) {
			ret->storage = (char *)TAKE(output.out.data);
			index_lines(ret->storage, illegal, count, ret->texts);
			break;
		}
		if (!strike_illegal((char *)output.err.data, copy, illegal, count) ||
		    pass == MOST_PASSES)
			return tool_failure("nvdisasm", &output);
	}
	return NULL;
}

bool oracle_hides_descriptors(uint32_t arch)
{
	return arch / 10 == 8;
}

static bool may_hide_descriptor(word_t word)
{
	return word_get(word, UNIFORM_FORM_BIT, 1) && !word_get(word, SHOW_DESCRIPTOR_BIT, 1);
}

/* The texts after the first `count` are those of the words that may hide one, with it shown. */
static void add_descriptors(const word_t *words, size_t count, struct decoding *decoding)
{
	const char **texts = decoding->texts, **shown = texts + count;
	autofree size_t *amended = NULL;
	size_t amended_count = 0, size;
	FILE *stream = open_memstream(&decoding->amended, &size);
	for (size_t i = 0; stream && i < count; i++) {
		const char *twin = may_hide_descriptor(words[i]) ? *shown++ : NULL;
		const char *descriptor = twin ? strstr(twin, "desc[") : NULL;
		if (!descriptor || !texts[i] || strstr(texts[i], "desc["))
			continue;
		fprintf(stream, "%s, %.*s]%c", texts[i], (int)strcspn(descriptor, "]"), descriptor,
			0);
		*APPEND(amended, amended_count) = i;
	}
	if (!stream || fclose(stream))
		abort();
	const char *text = decoding->amended;
	for (size_t i = 0; i < amended_count; i++, text += strlen(text) + 1)
		texts[amended[i]] = text;
}

struct error *oracle_decode(uint32_t arch, const word_t *words, size_t count, struct decoding *ret)
{
	if (!oracle_hides_descriptors(arch))
		return decode(arch, words, count, ret);
	autofree word_t *all = xcalloc(2 * count, sizeof *all);
	size_t total = count;
	for (size_t i = 0; i < count; i++) {
		all[i] = words[i];
		if (may_hide_descriptor(words[i]))
			all[total++] = words[i] | ONE_BIT(SHOW_DESCRIPTOR_BIT);
	}
	TRY(decode(arch, all, total, ret));
	add_descriptors(words, count, ret);
	return NULL;
}

struct error *oracle_version(char **ret)
{
	CLEANUP(tool_output_free) struct tool_output output = { 0 };
	TRY(tool_run((const char *[]){ "nvdisasm", "--version", NULL }, NULL, NULL, &output));
	const char *version = strstr((char *)output.out.data, ", V");
	if (!version)
		return tool_failure("nvdisasm --version", &output);
	*ret = xstrndup(version + 3, strspn(version + 3, "0123456789."));
	return NULL;
}
