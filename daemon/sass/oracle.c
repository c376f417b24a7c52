#include "sass/oracle.h"

#include <stdio.h>

#include "cubin/digest.h"
#include "sass/parallel.h"
#include "sass/tool_cache.h"

enum { MOST_PASSES = 12 };
/*
 * Starting a run of nvdisasm costs as much as decoding about 500 words, even from a standby
 * process.
 */
enum { SMALLEST_PIECE = 800, MOST_PIECES = 16 };
/* Compilers set this bit for a descriptor other than the default, and then nvdisasm shows it. */
enum { SHOW_DESCRIPTOR_BIT = 101 };

/* How nvdisasm names an illegal word. */
static const char illegal_mark[] = "at address 0x";

void decoding_free(struct decoding *decoding)
{
	free(decoding->texts);
	free(decoding->addresses);
	for (size_t i = 0; i < decoding->storage_count; i++)
		free(decoding->storage[i]);
	free(decoding->storage);
	*decoding = (struct decoding){ 0 };
}

/*
 * One illegal word suppresses all of nvdisasm's output, but its errors name every illegal word.
 * Replaces those words with NOPs, and returns their number.
 */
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

/*
 * Returns the sentinel: a MOV of a hash of the words, whose text tells nvdisasm's output for these
 * words from any other output.
 */
static word_t make_sentinel(const word_t *words, size_t count, char **text)
{
	struct digest digest;
	uint32_t number;
	digest_of(words, count * sizeof *words, &digest);
	memcpy(&number, digest.bytes, sizeof number);
	number >>= 1;
	*text = xasprintf("MOV R0, 0x%x", number);
	return word_plain((word_t)0xf00 << 64 | (word_t)number << 32 | 0x802);
}

struct piecework {
	uint32_t arch;
	const word_t *words;
	size_t count, piece_count;
	struct decoding *decoding; /* each piece fills in its own part */
};

static struct error *decode_piece(void *context, size_t index)
{
	const struct piecework *work = context;
	size_t first = work->count * index / work->piece_count,
	       count = work->count * (index + 1) / work->piece_count - first;
	autofree word_t *words = xcalloc(count + 1, sizeof *words);
	autofree bool *illegal = xcalloc(count, sizeof *illegal);
	autofree char *sentinel = NULL;
	for (size_t i = 0; i < count; i++) {
		words[i] = work->words[first + i];
		work->decoding->addresses[first + i] = i * sizeof *words;
	}
	words[count] = make_sentinel(words, count, &sentinel);
	/*
	 * The architecture with the suffix "a", such as SM90a, has every instruction of the chip.
	 */
	autofree char *name = xasprintf("SM%u%s", work->arch, work->arch >= 90 ? "a" : "");
	const char *argv[] = { "nvdisasm", "--binary", name, "--no-dataflow", TOOL_INPUT, NULL };
	struct tool_call call = {
		argv, { (uint8_t *)words, (count + 1) * sizeof *words }, illegal_mark, sentinel
	};
	for (int pass = 1; count; pass++) {
		CLEANUP(tool_output_free) struct tool_output output = { 0 };
		TRY(tool_run_cached(&call, &output));
		if (output.succeeded) {
			char *listing = work->decoding->storage[index] =
				(char *)TAKE(output.out.data);
			index_lines(listing, illegal, count, work->decoding->texts + first);
			break;
		}
		if (!strike_illegal((char *)output.err.data, words, illegal, count) ||
		    pass == MOST_PASSES)
			return tool_failure("nvdisasm", &output);
	}
	return NULL;
}

static struct error *decode(uint32_t arch, const word_t *words, size_t count, size_t pieces,
			    struct decoding *ret)
{
	*ret = (struct decoding){ xcalloc(count, sizeof *ret->texts),
				  xcalloc(count, sizeof *ret->addresses) };
	while (ret->storage_count < pieces)
		*APPEND(ret->storage, ret->storage_count) = NULL;
	return parallel_run(decode_piece, &(struct piecework){ arch, words, count, pieces, ret },
			    pieces);
}

bool oracle_hides_descriptors(uint32_t arch)
{
	return arch / 10 == 8;
}

static bool may_hide_descriptor(word_t word)
{
	return word_get(word, UNIFORM_FORM_BIT, 1) && !word_get(word, SHOW_DESCRIPTOR_BIT, 1);
}

/*
 * Appends the hidden descriptor operands to the texts. The texts after the first `count` belong to
 * the words that may hide a descriptor, decoded with SHOW_DESCRIPTOR_BIT set.
 */
static void add_descriptors(const word_t *words, size_t count, struct decoding *decoding)
{
	const char **texts = decoding->texts, **shown = texts + count;
	autofree size_t *amended = NULL;
	size_t amended_count = 0, size;
	char **storage = APPEND(decoding->storage, decoding->storage_count);
	FILE *stream = open_memstream(storage, &size);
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
	const char *text = *storage;
	for (size_t i = 0; i < amended_count; i++, text += strlen(text) + 1)
		texts[amended[i]] = text;
}

static struct error *decode_fully(uint32_t arch, const word_t *words, size_t count, size_t pieces,
				  struct decoding *ret)
{
	if (!oracle_hides_descriptors(arch))
		return decode(arch, words, count, pieces, ret);
	autofree word_t *all = xcalloc(2 * count, sizeof *all);
	size_t total = count;
	for (size_t i = 0; i < count; i++) {
		all[i] = words[i];
		if (may_hide_descriptor(words[i]))
			all[total++] = words[i] | ONE_BIT(SHOW_DESCRIPTOR_BIT);
	}
	TRY(decode(arch, all, total, pieces, ret));
	add_descriptors(words, count, ret);
	return NULL;
}

struct error *oracle_decode(uint32_t arch, const word_t *words, size_t count, struct decoding *ret)
{
	return decode_fully(arch, words, count, 1, ret);
}

struct error *oracle_decode_anywhere(uint32_t arch, const word_t *words, size_t count,
				     struct decoding *ret)
{
	size_t cores = parallel_cores(), pieces = MIN(count / SMALLEST_PIECE, MOST_PIECES);
	return decode_fully(arch, words, count, MAX(MIN(pieces, cores), 1), ret);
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
