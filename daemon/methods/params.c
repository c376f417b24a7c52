/* A call's parameters, which have been checked against the method table. */
#include "methods/handlers.h"
#include "methods/trials.h"

bool param_bool(const struct call *call, const char *name)
{
	return json_is_true(json_object_get(call->params, name));
}

int64_t param_int(const struct call *call, const char *name, int64_t fallback)
{
	json_t *value = json_object_get(call->params, name);
	return value ? json_integer_value(value) : fallback;
}

const char *param_string(const struct call *call, const char *name)
{
	return json_string_value(json_object_get(call->params, name));
}

struct error *check_absolute(const char *path)
{
	static const char *const own[] = { "/dev/std", "/dev/fd/", "/proc/self/",
					   "/proc/thread-self/" };
	for (size_t i = 0; i < ARRAY_SIZE(own); i++)
		if (starts_with(path, own[i]))
			return error_new(
				ERR_FILE,
				"the daemon opens the file, so %s would be the daemon's own; "
				"give the name of a file on disk",
				path);
	return *path == '/' ? NULL
			    : error_new(ERR_INVALID_PARAMS, "the daemon has a different working "
							    "folder; give an absolute path");
}

struct change_options param_change_options(const struct call *call)
{
	return (struct change_options){
		.now = param_bool(call, "now"),
		/* Releasing the debugger flushes the caches, so no_flush only helps with --hold. */
		.no_flush = param_bool(call, "no_flush") && call->target->hold,
		.timeout_ms = (uint32_t)param_int(call, "timeout_ms", DEFAULT_TIMEOUT_MS),
	};
}

void param_strings(const struct call *call, const char *name, struct words *ret)
{
	json_t *list = json_object_get(call->params, name);
	for (size_t i = 0; i < json_array_size(list); i++)
		words_add(ret, "%s", json_string_value(json_array_get(list, i)));
}

struct id_list param_ids(const struct call *call)
{
	struct id_list list = { 0 };
	json_t *ids = json_object_get(call->params, "ids");
	for (size_t i = 0; i < json_array_size(ids); i++)
		*APPEND(list.ids, list.count) =
			(uint32_t)json_integer_value(json_array_get(ids, i));
	return list;
}

enum strategy_choice param_strategy(const struct call *call)
{
	const char *name = param_string(call, "strategy");
	enum strategy_choice choice = CHOOSE_ENTRY_JUMP;
	while (choice && (!name || strcasecmp(name, strategy_choice_names[choice]) != 0))
		choice--;
	return choice;
}

bool call_checks(const struct call *call)
{
	return !param_bool(call, "no_check") && !env_value("CUDALIVE_NO_CHECK");
}
