#include "compiler/python_text.h"

#include <libgen.h>
#include <strings.h>
#include <unistd.h>

#include "base/file.h"
#include "compiler/includes.h"

enum { MOST_INPUTS = 256 };

static const char blanks[] = " \t\r";

bool is_python(const char *path)
{
	const char *suffix = strrchr(path, '.');
	return suffix && !strcasecmp(suffix, ".py");
}

/* What follows the keyword, if the line starts with it. */
static const char *after_keyword(const char *line, const char *keyword)
{
	size_t length = strlen(keyword);
	line += strspn(line, blanks);
	return starts_with(line, keyword) && line[length] && strchr(" \t(.", line[length])
		       ? line + length + strspn(line + length, blanks)
		       : NULL;
}

static const char *next_line(const char *line)
{
	return (line = strchr(line, '\n')) ? line + 1 : NULL;
}

void python_list_functions(const char *text, struct words *ret)
{
	for (const char *line = text; line; line = next_line(line)) {
		const char *name = after_keyword(line, "def");
		if (name)
			words_add(ret, "%.*s", (int)strcspn(name, " \t\r\n(["), name);
	}
}

static char *parent_of(const char *path)
{
	autofree char *copy = xstrdup(path);
	return xstrdup(dirname(copy));
}

static bool is_package(const char *folder)
{
	autofree char *path = path_under(folder, "__init__.py");
	return strcmp(folder, "/") != 0 && !access(path, F_OK);
}

/* `name` is a dotted module name, and may be empty. */
static void add_module(const char *folder, const char *name, struct words *inputs)
{
	autofree char *stem = xasprintf("%s%s%s", folder, *name ? "/" : "", name);
	for (char *dot = stem + strlen(folder); (dot = strchr(dot, '.'));)
		*dot = '/';
	for (int is_folder = !*name; is_folder < 2; is_folder++) {
		autofree char *path = xasprintf("%s%s.py", stem, is_folder ? "/__init__" : "");
		if (inputs->count < MOST_INPUTS && !access(path, F_OK) && !words_have(inputs, path))
			words_add(inputs, "%s", path);
	}
}

/* The first of the roots is the importer's own folder. */
static void add_import(const struct words *roots, const char *name, struct words *inputs)
{
	size_t dots = strspn(name, ".");
	autofree char *folder = xstrdup(*roots->items);
	for (size_t i = 1; i < dots; i++) {
		autofree char *inner = folder;
		folder = parent_of(inner);
	}
	add_module(folder, name + dots, inputs);
	for (size_t i = 1; !dots && i < roots->count; i++)
		add_module(roots->items[i], name, inputs);
}

/* Each name of `a as b, c` or of `(a, b)` may be a module. Gives the end of the list. */
static const char *add_names(const struct words *roots, const char *prefix, const char *list,
			     struct words *inputs)
{
	const char *ends = *list == '(' ? ")" : "\n#;";
	while (*list && !strchr(ends, *list)) {
		list += strspn(list, *ends == ')' ? "( \t\r\n," : " \t\r,");
		size_t length = strcspn(list, " \t\r\n,)#;");
		autofree char *name = xasprintf("%s%.*s", prefix, (int)length, list);
		if (length)
			add_import(roots, name, inputs);
		list += strcspn(list, *ends == ')' ? ",)\n" : ",\n#;");
	}
	return list;
}

static void add_imports(const char *text, const struct words *roots, struct words *inputs)
{
	for (const char *line = text; line; line = next_line(line)) {
		const char *list = after_keyword(line, "import"),
			   *from = after_keyword(line, "from");
		size_t length = from ? strcspn(from, " \t\r\n") : 0;
		if (list) {
			line = add_names(roots, "", list, inputs);
		} else if (length && (list = after_keyword(from + length, "import"))) {
			autofree char *module = xasprintf("%.*s", (int)length, from);
			autofree char *prefix =
				xasprintf("%s%s", module, from[length - 1] == '.' ? "" : ".");
			add_import(roots, module, inputs);
			line = add_names(roots, prefix, list, inputs);
		}
	}
}

static struct words roots_of(const char *path, const char *folder)
{
	struct words roots = { 0 };
	autofree char *root = parent_of(path);
	words_add(&roots, "%s", root);
	while (is_package(root)) {
		autofree char *inner = root;
		root = parent_of(inner);
	}
	words_add(&roots, "%s", root);
	if (folder)
		words_add(&roots, "%s", folder);
	return roots;
}

void python_list_inputs(const char *path, const char *folder, struct words *ret)
{
	words_add(ret, "%s", path);
	for (size_t i = 0; i < ret->count; i++) {
		autofree char *text = NULL;
		autofree struct error *unread = file_read_text(ret->items[i], LARGEST_INPUT, &text);
		if (unread ||
		    (i && !strstr(text, "triton") && !strstr(ret->items[i], "/__init__.py")))
			continue;
		CLEANUP(words_free) struct words roots = roots_of(ret->items[i], folder);
		add_imports(text, &roots, ret);
	}
}
