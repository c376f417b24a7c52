#include "base/error.h"

static const struct kind {
	int code;
	enum exit_status status;
	const char *name;
} kinds[] = {
#define X(constant, number, name, status) { constant, status, name },
	ERROR_CODES(X)
#undef X
};

struct error *error_new(enum error_code code, const char *format, ...)
{
	va_list args;
	va_start(args, format);
	autofree char *message = xvasprintf(format, args);
	va_end(args);
	size_t size = strlen(message) + 1;
	struct error *err = xcalloc(1, sizeof *err + size);
	err->code = code;
	memcpy(err->message, message, size);
	return err;
}

struct error *error_prefix(struct error *err, const char *format, ...)
{
	if (!err)
		return NULL;
	va_list args;
	va_start(args, format);
	autofree char *prefix = xvasprintf(format, args);
	va_end(args);
	struct error *longer = error_new(err->code, "%s%s", prefix, err->message);
	free(err);
	return longer;
}

struct error *error_first(struct error *first, struct error *second)
{
	if (!first)
		return second;
	free(second);
	return first;
}

static const struct kind *find_kind(int code)
{
	static const struct kind unknown = { 0, EXIT_FAILED, "unknown" };
	for (size_t i = 0; i < ARRAY_SIZE(kinds); i++)
		if (kinds[i].code == code)
			return &kinds[i];
	return &unknown;
}

const char *error_name(int code)
{
	return find_kind(code)->name;
}

enum exit_status error_exit_status(int code)
{
	return find_kind(code)->status;
}
