#include "compiler/ptx_edit.h"

#include <stdio.h>

#include "compiler/ptx.h"
#include "cubin/mangling.h"

struct output {
	FILE *file;
	char *text;
	size_t size;
};

static FILE *start(struct output *output)
{
	output->file = open_memstream(&output->text, &output->size);
	if (!output->file)
		abort();
	return output->file;
}

static char *finish(struct output *output)
{
	fclose(output->file);
	return output->text;
}

static bool head_has(const struct ptx_item *item, const char *directive)
{
	return memmem(item->text, (size_t)item->head, directive, strlen(directive));
}

char *ptx_with_stand_ins(const char *text, bool functions)
{
	static const char mark[] = ".extern";
	CLEANUP(ptx_free) struct ptx ptx = ptx_parse(text);
	struct output output;
	FILE *out = start(&output);
	for (const struct ptx_item *item = ptx.items; item < ptx.items + ptx.count; item++) {
		bool function = functions && item->kind == PTX_FUNCTION && !is_service(item->name);
		bool variable = item->kind == PTX_VARIABLE && !head_has(item, ".shared");
		if (!starts_with(item->text, mark) || !(function || variable))
			continue;
		/* An array of unknown size gets one element. */
		const char *open =
			variable ? memmem(item->text, (size_t)item->head, "[]", 2) : NULL;
		const char *head = item->text + strlen(mark);
		fprintf(out, "%.*s.visible%.*s%s%s", (int)(item->text - text), text,
			(int)((open ? open : item->text + item->head) - head), head,
			open ? "[1]" : "", function ? "{ trap; }" : ";");
		text = item->text + item->length;
	}
	fputs(text, out);
	return finish(&output);
}

char *ptx_without_constants(const char *text)
{
	struct output output;
	FILE *out = start(&output);
	for (const char *previous = ""; *text; previous = text, text += ptx_token(text)) {
		if (ptx_token_is(text, ".const"))
			fputs(starts_with(previous, "ld.") ? ".global.nc" : ".global", out);
		else
			fwrite(text, 1, (size_t)ptx_token(text), out);
	}
	return finish(&output);
}

void ptx_make_ascii(char *text)
{
	for (int length; *text; text += length) {
		length = ptx_token(text);
		for (int i = 0; (*text == '/' || *text == '"') && i < length; i++)
			if ((uint8_t)text[i] > '~')
				text[i] = '_';
	}
}

struct splice {
	struct ptx module, new;
	const struct ptx_item *old, *from;
	bool *needed; /* by item of `new` */
};

static void splice_free(struct splice *splice)
{
	ptx_free(&splice->module);
	ptx_free(&splice->new);
	free(splice->needed);
}

/* What the module has for an item of the new text. Compilers number literals anew in each file. */
static const struct ptx_item *counterpart(const struct splice *splice, const struct ptx_item *item)
{
	if (strcmp(item->name, splice->from->name) == 0)
		return splice->old;
	return item->kind == PTX_VARIABLE && is_literal(item->name)
		       ? NULL
		       : ptx_find(&splice->module, item->name);
}

static const struct ptx_item *named_at(const struct splice *splice, const char *token)
{
	autofree char *name = xstrndup(token, (size_t)ptx_token(token));
	for (size_t i = splice->new.count; i--;)
		if (strcmp(splice->new.items[i].name, name) == 0)
			return &splice->new.items[i];
	return NULL;
}

static void mark_needs(struct splice *splice, const struct ptx_item *item)
{
	for (const char *at = item->text; at < item->text + item->length; at += ptx_token(at)) {
		const struct ptx_item *used = named_at(splice, at);
		if (!used || splice->needed[used - splice->new.items])
			continue;
		splice->needed[used - splice->new.items] = true;
		if (!counterpart(splice, used))
			mark_needs(splice, used);
	}
}

/*
 * Writes PTX of the new text with the module's names. It drops .loc lines, whose tables are not
 * copied.
 */
static void write_renamed(FILE *out, const struct splice *splice, const char *at, int length)
{
	for (const char *end = at + length; at < end; at += ptx_token(at)) {
		if (ptx_token_is(at, ".loc"))
			at += strcspn(at, "\n");
		const struct ptx_item *item = named_at(splice, at);
		const struct ptx_item *known = item ? counterpart(splice, item) : NULL;
		if (known)
			fputs(known->name, out);
		else
			fprintf(out, "%.*s%s", ptx_token(at), at,
				item && item->kind == PTX_VARIABLE && is_literal(item->name)
					? "$new"
					: "");
	}
}

/* Returns a function's result and parameters as text, without their names. */
static char *signature_of(const struct ptx_item *item)
{
	char *text = xstrdup("");
	int depth = 0;
	for (const char *at = item->text; at < item->text + item->head; at += ptx_token(at)) {
		depth += (*at == '(') - (*at == ')');
		if (depth && *at && strchr("(.,0123456789", *at))
			append_text(&text, "%.*s", ptx_token(at), at);
	}
	return text;
}

static void write_part(FILE *out, const struct splice *splice, bool bodies)
{
	for (size_t i = 0; i < splice->new.count; i++) {
		const struct ptx_item *item = &splice->new.items[i];
		const struct ptx_item *known = splice->needed[i] ? counterpart(splice, item) : NULL;
		bool function = item->kind == PTX_FUNCTION && item->defined;
		if (!bodies && known && known->kind == PTX_FUNCTION && known > splice->old)
			fprintf(out, "%.*s;\n", known->head, known->text);
		if (!splice->needed[i] || known || (bodies && !function))
			continue;
		write_renamed(out, splice, item->text,
			      bodies	 ? item->length
			      : function ? item->head
					 : item->length);
		fputs(function && !bodies ? ";\n" : "\n", out);
	}
}

static void write_spliced(FILE *out, const struct splice *splice)
{
	const struct ptx_item *version = splice->module.items, *newer = splice->new.items;
	const struct ptx_item *old = splice->old, *from = splice->from;
	/* Each text starts with its .version. */
	const char *rest = version->text + version->length;
	if (strverscmp(newer->text, version->text) > 0)
		version = newer;
	fprintf(out, "%.*s%.*s", version->length, version->text, (int)(old->text - rest), rest);
	write_part(out, splice, false);
	/* The linkage stays that of the module's declarations. */
	const char *own = strstr(from->text, ".func");
	fprintf(out, "%.*s", (int)(strstr(old->text, ".func") - old->text), old->text);
	write_renamed(out, splice, own, (int)(from->text + from->length - own));
	fputc('\n', out);
	write_part(out, splice, true);
	fputs(old->text + old->length, out);
}

struct error *ptx_splice(const char *module, const char *name, const char *text, const char *from,
			 char **ret)
{
	CLEANUP(splice_free) struct splice splice = { ptx_parse(module), ptx_parse(text) };
	autofree char *plain = demangle(name);
	splice.old = ptx_find(&splice.module, name);
	splice.from = ptx_find(&splice.new, from);
	if (!splice.old || !splice.from || !splice.old->defined || !splice.from->defined ||
	    splice.old->kind != PTX_FUNCTION || splice.from->kind != PTX_FUNCTION)
		return error_new(ERR_NO_KERNEL,
				 "the program's PTX or the file does not define %s; replace the "
				 "kernels that call it",
				 plain);
	autofree char *wanted = signature_of(splice.old);
	autofree char *given = signature_of(splice.from);
	if (strcmp(wanted, given) != 0)
		return error_new(
			ERR_INCOMPATIBLE,
			"the compiler has fitted the parameters of %s to its callers, or the file "
			"gives it others; replace it from a file that has its callers too",
			plain);
	splice.needed = xcalloc(splice.new.count, sizeof *splice.needed);
	mark_needs(&splice, splice.from);
	struct output output;
	write_spliced(start(&output), &splice);
	*ret = finish(&output);
	return NULL;
}
