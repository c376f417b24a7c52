#include "client/commands/replace.h"

#include <unistd.h>

#include "base/nvcc_environment.h"
#include "client/commands/actions.h"
#include "client/print/print.h"

static struct error *pass_environment(json_t *params)
{
	CLEANUP(words_free) struct words settings = { 0 };
	json_t *list = json_array(), *value = NULL;
	json_object_set_new(params, "environment", list);
	nvcc_environment_list(&settings);
	for (size_t i = 0; i < settings.count; i++) {
		TRY(argument_string(settings.items[i], &value));
		json_array_append_new(list, value);
	}
	return NULL;
}

/* The operands that are left are the flags, which come after "--". */
struct error *prepare_watch(struct invocation *invocation)
{
	json_t *flags = json_array(), *value = NULL;
	autofree char *folder = getcwd(NULL, 0);
	json_object_set_new(invocation->params, "flags", flags);
	if (invocation->operand_count && **invocation->operands != '-')
		return error_new(
			ERR_INVALID_PARAMS,
			"'%s' is one argument too many; give one file, and nvcc's flags after --",
			*invocation->operands);
	for (; invocation->operand_count; invocation->operand_count--) {
		TRY(argument_string(*invocation->operands++, &value));
		json_array_append_new(flags, value);
	}
	if (folder)
		json_object_set_new(invocation->params, "folder", json_string(folder));
	TRY(pass_environment(invocation->params));
	return prepare_path(invocation);
}

/* With one operand before the flags, that is the file. */
struct error *prepare_replace(struct invocation *invocation)
{
	json_t *params = invocation->params, *path = NULL;
	if (invocation->operand_count && **invocation->operands != '-') {
		TRY(argument_string(*invocation->operands++, &path));
		invocation->operand_count--;
		json_object_set(params, "kernel", json_object_get(params, "path"));
		json_object_set_new(params, "path", path);
	}
	return prepare_watch(invocation);
}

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
