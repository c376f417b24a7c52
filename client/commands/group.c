#include "client/commands/group.h"

#include "client/commands/replace.h"
#include "client/print/print.h"
#include "client/rpc/daemon.h"

static bool is_for_all(const struct invocation *invocation)
{
	return invocation_local(invocation, "all") || invocation_local(invocation, "everywhere");
}

bool is_for_group(const struct invocation *invocation)
{
	return invocation_local(invocation, "match") || is_for_all(invocation);
}

struct error *run_group(struct invocation *invocation, json_t **result)
{
	json_t *match = NULL;
	if (invocation_local(invocation, "match"))
		TRY(argument_string(invocation_local(invocation, "match"), &match));
	autojson json_t *params = json_pack(
		"{ss sO so* sb}", "method", methods[invocation->command->method].name, "params",
		invocation->params, "match", match, "all", is_for_all(invocation));
	return daemon_call(invocation, METHOD_group, params, result);
}

static char *describe_change(json_t *result)
{
	char *text = NULL;
	json_t *item;
	if (int_of(json_object_get(result, "patch"), "id"))
		append_text(&text, ", patch %lld applied",
			    int_of(json_object_get(result, "patch"), "id"));
	FOR_EACH (item, result, "replacements")
		if (int_of(item, "patch"))
			append_text(&text, ", patch %lld replaced %s", int_of(item, "patch"),
				    text_of(item, "name"));
	FOR_EACH (item, result, "waiting") {
		autofree char *aim = text_of_wait(item);
		append_text(&text, ", patch %lld waits %s", int_of(item, "id"), aim);
	}
	FOR_EACH (item, result, "superseded")
		append_text(&text, ", patch %lld superseded", json_integer_value(item));
	FOR_EACH (item, result, "reverted")
		append_text(&text, ", patch %lld reverted", json_integer_value(item));
	if (*text_of(result, "host_change"))
		append_text(&text, ", host code is not applied: %s",
			    text_of(result, "host_change"));
	return text ? text
		    : xstrdup(has_left_out(result) ? ", nothing was replaced"
						   : ", no change was needed");
}

void print_group(json_t *result)
{
	json_t *process;
	FOR_EACH (process, result, "processes") {
		const char *state = text_of(process, "state"),
			   *message = text_of(json_object_get(process, "error"), "message");
		json_t *change = json_object_get(process, "result");
		autofree char *text = *message		     ? xasprintf(": %s", message)
				      : json_is_null(change) ? xstrdup("")
							     : describe_change(change);
		for (char *at = text; (at = strchr(at, '\n'));)
			*at = ' ';
		print_line("%-8lld %s%s", int_of(process, "pid"),
			   strcmp(state, "rolled_back") == 0 ? "rolled back"
			   : strcmp(state, "checked") == 0   ? "checked, and left as it was"
							     : state,
			   text);
		print_warnings(change);
	}
}

int verdict_group(json_t *result)
{
	int worst = EXIT_DONE;
	json_t *process;
	FOR_EACH (process, result, "processes") {
		json_t *error = json_object_get(process, "error");
		if (json_is_object(error))
			worst = MAX(worst, (int)error_exit_status((int)int_of(error, "code")));
	}
	return worst;
}
