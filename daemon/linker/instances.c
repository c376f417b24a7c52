#include "linker/instances.h"

#include "cubin/mangling.h"

/* Compiler messages give FILE_NAME as the file, and 1 + the index of an instance as the line. */
#define FILE_NAME "cudalive-instances"

#define ANONYMOUS "(anonymous namespace)::"

/*
 * A template in an anonymous namespace can be instantiated only inside that namespace. So this
 * opens each namespace down to the anonymous one, blanks them out of the name, and adds the closing
 * braces.
 */
static void enter_namespaces(char *name, char **opening, char **closing)
{
	for (char *mark; (mark = strstr(name, ANONYMOUS)) && mark < strchr(name, '<');) {
		char *start = mark;
		while (start > name && start[-1] != ' ')
			start--;
		if (start < mark)
			append_text(opening, "namespace %.*s { ", (int)(mark - start - 2), start);
		append_text(opening, "namespace { ");
		append_text(closing, "%s }", start < mark ? " }" : "");
		memset(start, ' ', (size_t)(mark - start) + strlen(ANONYMOUS));
	}
}

char *instance_line(const char *name, bool is_kernel)
{
	if (!is_template_instance(name) || strchr(name, '{'))
		return NULL;
	autofree char *text = without_abi_tags(name);
	autofree char *opening = xstrdup("extern \"C++\" { ");
	autofree char *closing = xstrdup(" }");
	enter_namespaces(text, &opening, &closing);
	for (char *mark; (mark = strstr(text, ANONYMOUS));)
		memset(mark, ' ', strlen(ANONYMOUS));
	return xasprintf("%stemplate %s %s;%s", opening, is_kernel ? "__global__" : "__device__",
			 text, closing);
}

const struct instance *instances_find(const struct instances *instances, const char *name)
{
	for (size_t i = 0; i < instances->count; i++)
		if (!strcmp(instances->items[i].name, name))
			return &instances->items[i];
	return NULL;
}

void instances_add(struct instances *instances, const char *name)
{
	struct instance *instance = APPEND(instances->items, instances->count);
	*instance = (struct instance){ xstrdup(name), instance_line(name, true) };
	if (!instance->line)
		instance->failure =
			error_new(ERR_NO_KERNEL, "this file does not launch it, and cannot name "
						 "its lambda; give the file that does");
}

static void write_text(struct instances *instances)
{
	free(TAKE(instances->text));
	for (size_t i = 0; i < instances->count; i++)
		if (!instances->items[i].failure)
			append_text(&instances->text, "#line %zu \"" FILE_NAME "\"\n%s\n", i + 1,
				    instances->items[i].line);
}

static void fail(struct instance *instance, const char *said)
{
	if (!instance->failure)
		instance->failure = error_new(ERR_COMPILE,
					      "the file cannot instantiate it (for another file's "
					      "types, give that file): %.600s",
					      said);
}

/* Both "FILE(LINE): error" and, below an error in a template, "at line LINE of FILE" occur. */
static size_t index_in(const char *line)
{
	const char *at = strstr(line, FILE_NAME "(");
	if (at)
		return strtoul(at + strlen(FILE_NAME "("), NULL, 10) - 1;
	at = strstr(line, " of " FILE_NAME) ? strstr(line, "at line ") : NULL;
	return at ? strtoul(at + strlen("at line "), NULL, 10) - 1 : SIZE_MAX;
}

/*
 * Assigns each compiler error to the instance that caused it. If no error names an instance, all
 * instances fail.
 */
static void assign_errors(struct instances *instances, const char *message)
{
	autofree char *copy = xstrdup(message);
	const char *error = NULL, *first = NULL;
	bool assigned = false;
	for (char *cursor = copy, *line; (line = strsep(&cursor, "\n"));) {
		const char *mark = strstr(line, ": error");
		if (mark)
			error = starts_with(line, FILE_NAME) ? mark + 2 : line;
		else if (strstr(line, ": warning"))
			error = NULL;
		first = first ? first : error;
		size_t index = index_in(line);
		if (!error || index >= instances->count || instances->items[index].failure)
			continue;
		fail(&instances->items[index], error);
		assigned = true;
	}
	for (size_t i = 0; !assigned && i < instances->count; i++)
		fail(&instances->items[i], first ? first : message);
}

struct error *instances_compile(struct instances *instances, struct build *build,
				struct variant variant, struct words *kernels)
{
	for (write_text(instances); instances->text; write_text(instances)) {
		variant.instance = instances->text;
		autofree struct error *err = build_names(build, &variant, SYMBOL_KERNEL, kernels);
		if (!err || err->code != ERR_COMPILE)
			return TAKE(err);
		assign_errors(instances, err->message);
	}
	return NULL;
}

void instances_free(struct instances *instances)
{
	for (size_t i = 0; i < instances->count; i++) {
		free(instances->items[i].name);
		free(instances->items[i].line);
		free(instances->items[i].failure);
	}
	free(instances->items);
	free(instances->text);
}
