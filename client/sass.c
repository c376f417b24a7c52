#include "client/sass.h"

#include <sys/mman.h>
#include <unistd.h>

#include "base/file.h"
#include "client/actions.h"
#include "client/print.h"

struct error *pass_text_of(const char *path, json_t *params)
{
	enum { LARGEST_INLINE = 1 << 20 };
	CLEANUP(bytes_free) struct bytes content = { 0 };
	autofree char *text = NULL;
	TRY(read_input(path, &content));
	TRY(file_decode_text(&content, strcmp(path, "-") != 0 ? path : "the standard input",
			     &text));
	json_object_del(params, "text");
	json_object_del(params, "path");
	json_t *inlined = content.size <= LARGEST_INLINE ? json_string(text) : NULL;
	if (inlined) {
		json_object_set_new(params, "text", inlined);
		return NULL;
	}
	/* Too long for a message, or with comments in another encoding. Open until this program
	 * ends. */
	int copy = memfd_create("text", MFD_CLOEXEC);
	if (copy < 0 || !write_all(copy, text, strlen(text)))
		return error_new(ERR_LIMIT, "there is no memory for the text; split it");
	json_object_set_new(params, "path", json_sprintf("/proc/%d/fd/%d", getpid(), copy));
	return NULL;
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
