#include "prober/script.h"

#include <stdio.h>

#include "sass/assembler.h"
#include "sass/encoding_tables.h"
#include "sass/seeds.h"

void say(struct script *script, const char *format, ...)
{
	va_list args;
	va_start(args, format);
	autofree char *line = xvasprintf(format, args);
	va_end(args);
	append_text(&script->text, "%s\n", line);
	script->count++;
}

void say_word(struct script *script, word_t word)
{
	autofree char *hex = hex_format(&word, sizeof word);
	say(script, ".raw %s", hex);
}

void say_label(struct script *script, const char *name)
{
	append_text(&script->text, "%s:\n", name);
}

void say_add(struct script *script, const char *control, int sum, int augend, const char *addend)
{
	say(script, "%sIADD3 R%d, %sR%d, %s, RZ", control, sum,
	    script->arch >= 100 ? "PT, PT, " : "", augend, addend);
}

void script_fix(struct script *script, enum fixup_kind kind, struct place place)
{
	*APPEND(script->fixups, script->fixup_count) =
		(struct fixup){ kind, script->count * sizeof(word_t), place };
}

void say_address(struct script *script, const char *control, int pair, struct place place)
{
	for (int half = 0; half < 2; half++) {
		script_fix(script, half ? FIXUP_HIGH : FIXUP_LOW, place);
		say(script, "%sMOV R%d, 0x0", control, pair + half);
	}
}

static struct error *translate(uint32_t arch, struct source *source,
			       const struct progress *progress)
{
	CLEANUP(encoding_table_unlock) struct encoding_table *table = NULL;
	TRY(encoding_table_lock(arch, &table));
	TRY(seeds_plant(table, progress));
	TRY(assemble(table, source, progress));
	return error_prefix(source_errors(source),
			    "cannot write a probe for sm_%u; please report this: ", arch);
}

uint64_t script_reserve(struct script *script, struct payload *payload)
{
	script->payload = payload;
	script->at = payload_add(payload, NULL, script->count * sizeof(word_t));
	for (size_t i = 0; i < script->fixup_count; i++) {
		struct fixup fixup = script->fixups[i];
		fixup.at += script->at;
		payload_fix(payload, fixup);
	}
	return script->at;
}

struct error *scripts_assemble(const struct script *const *scripts, size_t count,
			       const struct progress *progress)
{
	CLEANUP(source_free) struct source source = { 0 };
	autofree char *text = NULL;
	if (!count)
		return NULL;
	size_t size;
	FILE *stream = open_memstream(&text, &size);
	/* Each script gets a section, so that its labels are its own. */
	for (size_t i = 0; stream && i < count; i++)
		fprintf(stream, ".section probe%zu\n%s", i, scripts[i]->text);
	if (!stream || fclose(stream))
		abort();
	source_read(text, &source);
	source_place(&source, 0, false);
	TRY(translate(scripts[0]->arch, &source, progress));
	const struct statement *statement = source.statements;
	for (size_t i = 0; i < count; i++)
		for (size_t n = 0; n < scripts[i]->count; n++)
			memcpy(scripts[i]->payload->content.data + scripts[i]->at +
				       n * sizeof(word_t),
			       &statement++->word, sizeof(word_t));
	return NULL;
}

void script_free(struct script *script)
{
	free(script->text);
	free(script->fixups);
}
