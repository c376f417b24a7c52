#include "client/invocation.h"

const char *invocation_local(const struct invocation *invocation, const char *name)
{
	return json_string_value(json_object_get(invocation->local, name));
}

void invocation_free(struct invocation *invocation)
{
	json_decref(invocation->params);
	json_decref(invocation->local);
	words_free(&invocation->shielded);
}

struct error *argument_string(const char *text, json_t **ret)
{
	*ret = json_string(text);
	return *ret ? NULL
		    : error_new(ERR_INVALID_PARAMS, "'%s' is not UTF-8; give it in that encoding",
				text);
}
