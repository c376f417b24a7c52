/* C++ names. The caller frees each result. */
#pragma once

#include "base/base.h"

/* A name that is not mangled comes back as it is. */
char *demangle(const char *name);

/* A demangled name without its return type, namespaces, template arguments and parameters. */
char *bare_name(const char *name);

/* The length of the text without the bracketed part at its end. */
size_t cut_brackets(const char *text, size_t length, char open, char close);

/* Demangled, without the marks that make static and anonymous names differ from build to build. */
char *stable_name(const char *mangled);
bool same_name(const char *one, const char *other);

/* Whether a variable is one that the compiler has made, such as a string or a table of a sine. */
bool is_literal(const char *mangled);

/* Whether a function is one that the driver provides, and that cudalive can find. */
bool is_service(const char *name);
