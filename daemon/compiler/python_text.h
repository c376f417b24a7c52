/* What the daemon needs to know of a Python file before it starts Python. */
#pragma once

#include "base/words.h"

/* Whether the path ends in .py. */
bool is_python(const char *path);

/* Adds the name after each `def` that starts a line, also inside a string. */
void python_list_functions(const char *text, struct words *ret);

/*
 * Lists the file, and the modules that it imports from beside itself, from its own package or from
 * `folder`, which may be NULL. It follows the imports of packages, and of modules that mention
 * Triton.
 */
void python_list_inputs(const char *path, const char *folder, struct words *ret);
