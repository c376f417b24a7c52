#include "client/commands/probe.h"

#include "client/commands/replace.h"
#include "client/print/print.h"
#include "client/rpc/daemon.h"

/* Finds the last single colon in FILE:NAME. The function's name may contain "::". */
static char *find_separator(char *text)
{
	for (char *at = text + strlen(text); --at > text;)
		if (*at == ':' && at[-1] != ':' && at[1] != ':')
			return at;
	return NULL;
}

static struct error *set_hook(struct invocation *invocation, const char *text)
{
	autofree char *path = xstrdup(text);
	char *colon = find_separator(path);
	json_t *value = NULL;
	if (!colon || !colon[1])
		return error_new(ERR_INVALID_PARAMS,
				 "--call takes a file and a function, as in hook.cu:on_hit");
	*colon = 0;
	TRY(argument_string(colon + 1, &value));
	json_object_set_new(invocation->params, "call", value);
	TRY(argument_string(path, &value));
	json_object_set_new(invocation->params, "path", value);
	return prepare_watch(invocation);
}

struct error *prepare_probe(struct invocation *invocation)
{
	json_t *places = json_array(), *value = NULL;
	json_object_set_new(invocation->params, "at", places);
	for (; invocation->operand_count && **invocation->operands != '-';
	     invocation->operand_count--) {
		TRY(argument_string(*invocation->operands++, &value));
		json_array_append_new(places, value);
	}
	if (!json_array_size(places))
		return error_new(ERR_INVALID_PARAMS,
				 "give a place, such as scale+0x120 or scale.cu:42");
	if (invocation_local(invocation, "call"))
		return set_hook(invocation, invocation_local(invocation, "call"));
	return invocation->operand_count
		       ? error_new(ERR_INVALID_PARAMS, "nvcc's flags go with --call")
		       : NULL;
}

/* Succeeds if any place could be probed, since --keep-going expects some refusals. */
int verdict_probe(json_t *result)
{
	json_t *probe;
	FOR_EACH (probe, result, "probes")
		if (!*text_of(probe, "error"))
			return EXIT_DONE;
	return EXIT_FAILED;
}

struct error *run_trace(struct invocation *invocation, json_t **result)
{
	autojson json_t *summary = NULL;
	*result = NULL;
	TRY(daemon_call(invocation, METHOD_trace, invocation->params, &summary));
	(invocation->json ? print_json_line : print_trace)(summary);
	return NULL;
}
