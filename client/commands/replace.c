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

/* A single operand before the flags is the file. With two, the first is the kernel. */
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
