/* What a replacement has done, and what it has left out. */
#include "client/print/print.h"

bool has_left_out(json_t *result)
{
	return json_object_get(result, "refused") &&
	       (json_array_size(json_object_get(result, "refused")) ||
		json_array_size(json_object_get(result, "warnings")));
}

void print_replacements(json_t *result)
{
	json_t *item;
	FOR_EACH (item, result, "replacements") {
		autofree char *figures = xasprintf("%lld bytes, %lld", int_of(item, "size"),
						   int_of(item, "registers"));
		if (strcmp(text_of(item, "strategy"), "redirect") != 0)
			append_text(&figures, " of %lld", int_of(item, "registers_provided"));
		append_text(&figures, " registers%s%s", *text_of(item, "shape") ? ", " : "",
			    text_of(item, "shape"));
		if (int_of(item, "patch"))
			print_line("patch %lld applied: replaced %s, with %s",
				   int_of(item, "patch"), text_of(item, "name"), figures);
		else if (bool_of(item, "differs"))
			print_line("%s can be replaced, with %s; nothing was written",
				   text_of(item, "name"), figures);
		else
			print_line("%s is as it was loaded", text_of(item, "name"));
	}
	FOR_EACH (item, result, "superseded")
		print_line("patch %lld is superseded", json_integer_value(item));
	FOR_EACH (item, result, "refused")
		print_line("%s", text_of(item, "error"));
	if (*text_of(result, "host_change"))
		print_line("host code is not applied: %s; restart the program to run that",
			   text_of(result, "host_change"));
}
