#include "client/commands/sass.h"

#include "client/commands/actions.h"
#include "client/print/print.h"
#include "client/rpc/input.h"

struct error *pass_text_of(const char *path, json_t *params)
{
	autofree char *text = NULL;
	TRY(input_read_text(path, &text));
	/* JSON cannot hold a comment that is in another encoding than UTF-8. */
	return input_pass(params, "text", json_string(text), text);
}

struct error *prepare_asm(struct invocation *invocation)
{
	TRY(prepare_file_operand(invocation));
	const char *path = invocation_local(invocation, "file");
	return pass_text_of(path ? path : "-", invocation->params);
}

static char *offset_note(json_t *line)
{
	return bool_of(line, "inserted")
		       ? xstrdup("")
		       : xasprintf("/*%04llx*/", strtoull(text_of(line, "offset"), NULL, 16));
}

/* The daemon has escaped the names. */
void write_listing(FILE *out, json_t *result)
{
	json_t *item;
	fprintf(out, "// %s, %lld registers\n.target %s\n", text_of(result, "kernel"),
		int_of(result, "registers"), text_of(result, "arch"));
	FOR_EACH (item, result, "instructions") {
		autofree char *note = offset_note(item);
		if (*text_of(item, "label"))
			fprintf(out, "%s:\n", text_of(item, "label"));
		if (*text_of(item, "source"))
			fprintf(out, "// %s\n", text_of(item, "source"));
		fprintf(out, "%-8s %-31s %s ;", note, text_of(item, "control"),
			text_of(item, "text"));
		if (*text_of(item, "relocation"))
			fprintf(out, "  // %s", text_of(item, "relocation"));
		if (int_of(item, "patch"))
			fprintf(out, "  // patch %lld", int_of(item, "patch"));
		fputc('\n', out);
	}
}

void print_listing(json_t *result)
{
	write_listing(stdout, result);
}

void print_edit(json_t *result)
{
	json_t *item;
	FOR_EACH (item, result, "diff") {
		autofree char *note = offset_note(item);
		print_line("%s %s %-31s %s ;", text_of(item, "change"), note,
			   text_of(item, "control"), text_of(item, "text"));
	}
	if (json_array_size(json_object_get(result, "diff")) &&
	    !json_is_object(json_object_get(result, "patch")))
		print_line("nothing was written");
	else
		print_change(result);
}

void print_assembled(json_t *result)
{
	json_t *item;
	FOR_EACH (item, result, "instructions")
		print_line("%s%s%s", text_of(item, "bytes"),
			   *text_of(item, "error") ? "error: " : "", text_of(item, "error"));
}

int verdict_assembled(json_t *result)
{
	json_t *item;
	FOR_EACH (item, result, "instructions")
		if (*text_of(item, "error"))
			return EXIT_FAILED;
	return EXIT_DONE;
}
