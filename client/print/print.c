#include "client/print/print.h"

#include <stdio.h>

#include "base/text.h"
#include "proto/jsonrpc.h"

void print_line(const char *format, ...)
{
	va_list args;
	va_start(args, format);
	autofree char *line = xvasprintf(format, args);
	va_end(args);
	autofree char *safe = printable(line, false);
	puts(safe);
}

/* Values read from the program need every digit, but measured times do not. */
static size_t precision_for(json_t *result)
{
	return JSON_REAL_PRECISION(
		json_object_get(result, "values") || json_object_get(result, "parameters") ? 17
											   : 9);
}

void print_json(json_t *result)
{
	json_dumpf(result, stdout, JSON_INDENT(2) | JSON_ENSURE_ASCII | precision_for(result));
	putchar('\n');
}

void print_warnings(json_t *result)
{
	json_t *warning;
	fflush(stdout);
	FOR_EACH (warning, result, "warnings") {
		autofree char *safe =
			printable(json_is_string(warning) ? json_string_value(warning) : "", false);
		fprintf(stderr, "cudaliv: warning: %s\n", safe);
	}
}

const char *plural(size_t count)
{
	return count == 1 ? "" : "s";
}

long long int_of(json_t *object, const char *name)
{
	return json_integer_value(json_object_get(object, name));
}

double number_of(json_t *object, const char *name)
{
	return json_number_value(json_object_get(object, name));
}

bool bool_of(json_t *object, const char *name)
{
	return json_is_true(json_object_get(object, name));
}

void print_error(const struct error *err, bool json, bool on_one_line)
{
	autojson json_t *object = json_pack("{so}", "error", jsonrpc_error_object(err));
	autofree char *message = printable(err->message, true);
	if (json)
		(on_one_line ? print_json_line : print_json)(object);
	else
		fprintf(stderr, "cudaliv: %s\n", message);
}

void print_json_line(json_t *result)
{
	json_dumpf(result, stdout, JSON_COMPACT | JSON_ENSURE_ASCII);
	putchar('\n');
}
