#include "linker/sources.h"

#include <strings.h>

#include "compiler/snapshot.h"

static bool is_header(const char *path)
{
	static const char *const compiled[] = { ".cu", ".cpp", ".cc", ".cxx", ".c" };
	const char *suffix = strrchr(path, '.');
	for (size_t i = 0; suffix && i < ARRAY_SIZE(compiled); i++)
		if (!strcasecmp(suffix, compiled[i]))
			return false;
	return true;
}

/* In a spelling's definers, the bits of enum definer for a guess lie this much higher. */
enum { GUESSED_AT = 2, CERTAIN = (1 << GUESSED_AT) - 1 };

/*
 * The parser mistakes an unknown macro in a kernel's head for the kernel's name, so any name that
 * the declaration mentions may be the kernel's.
 */
static void take_declaration(struct sources *sources, const struct declaration *item)
{
	bool in_file = item->file == SNAPSHOT_SOURCE;
	unsigned where = (in_file ? DEFINED_IN_FILE : 0) |
			 (!in_file || sources->is_header ? DEFINED_IN_HEADER : 0);
	for (size_t i = 0; item->defines_device_code && i < item->defines.count; i++)
		sources->definers[item->defines.items[i]] |= where;
	for (size_t i = 0; item->may_define_kernel && i < item->mentions.count; i++)
		sources->definers[item->mentions.items[i]] |= where << GUESSED_AT;
}

struct sources sources_read(const struct build *build)
{
	struct sources sources = { 0 };
	if (build->kind != BUILD_SOURCE)
		return sources;
	CLEANUP(source_snapshot_free) struct source_snapshot snapshot = source_snapshot_take(build);
	autofree const char **texts = xcalloc(snapshot.count, sizeof *texts);
	for (size_t i = 0; i < snapshot.count; i++) {
		texts[i] = snapshot.files[i].text;
		if (i != SNAPSHOT_FLAGS)
			words_add(&sources.paths, "%s", snapshot.files[i].path);
	}
	sources.is_header = is_header(build->path);
	sources.declarations = declarations_read(texts, snapshot.count);
	sources.definers = xcalloc(sources.declarations.spellings.count, 1);
	for (size_t i = 0; i < sources.declarations.count; i++)
		take_declaration(&sources, &sources.declarations.items[i]);
	return sources;
}

void sources_free(struct sources *sources)
{
	words_free(&sources->paths);
	declarations_free(&sources->declarations);
	free(sources->definers);
}

static uint32_t spelling_of(const struct sources *sources, const char *name)
{
	return sources->definers ? spellings_find(&sources->declarations.spellings, name) : 0;
}

bool sources_mention(const struct sources *sources, const char *name)
{
	return spelling_of(sources, name);
}

unsigned sources_define(const struct sources *sources, const char *name)
{
	uint32_t id = spelling_of(sources, name);
	return id ? sources->definers[id] & CERTAIN : 0;
}

unsigned sources_define_kernel(const struct sources *sources, const char *name)
{
	uint32_t id = spelling_of(sources, name);
	unsigned certain = sources_define(sources, name);
	return certain || !id ? certain : sources->definers[id] >> GUESSED_AT;
}

static bool defines_unknown(const struct declarations *one, uint32_t file,
			    const struct declarations *other)
{
	for (const struct declaration *item = one->items; item < one->items + one->count; item++)
		if (item->file == file && item->name &&
		    (item->kind == DECLARATION_HOST || item->kind == DECLARATION_VARIABLE) &&
		    !spellings_find(&other->spellings, one->spellings.items[item->name].text))
			return true;
	return false;
}

bool sources_have_other_host_code(const struct sources *sources, const char *path)
{
	autofree char *text = snapshot_read_text(path);
	CLEANUP(declarations_free)
	struct declarations other = declarations_read((const char *[]){ text }, 1);
	return sources->definers &&
	       defines_unknown(&sources->declarations, SNAPSHOT_SOURCE, &other) &&
	       defines_unknown(&other, 0, &sources->declarations);
}
