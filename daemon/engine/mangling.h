/* C++ names. The caller frees each result. */
#pragma once

#include "base/base.h"

/* Without the file's id that nvcc adds to internal names. One that is not mangled stays as it is.
 */
char *demangle(const char *name);

/* A demangled name without its tags, such as the [abi:v1] that every kernel of Numba has. */
char *without_abi_tags(const char *name);

/* A demangled name without its return type, namespaces, tags, template arguments and parameters. */
char *bare_name(const char *name);

/* Whether a demangled function's name has template arguments. */
bool is_template_instance(const char *name);

/* The length of the text without the bracketed part at its end. */
size_t cut_brackets(const char *text, size_t length, char open, char close);

/* Demangled, and without the inline namespaces of Thrust and CUB, which differ from build to build.
 */
char *stable_name(const char *mangled);
bool same_name(const char *one, const char *other);

/* Whether the name shows internal linkage. Without -rdc, that of a static kernel does not. */
bool has_internal_name(const char *mangled);

/* The id of the source file in an internal name, such as 4798e634_6_one_cu; or NULL. */
char *file_id_of(const char *mangled);

/* The id's last part: the file's name, with a _ for all but letters and digits. */
const char *file_id_name(const char *id);
bool file_id_matches(const char *id, const char *path);

/* Whether a variable is one that the compiler has made, such as a string or a table of a sine. */
bool is_literal(const char *mangled);

/* Whether a function is one that the driver provides, and that cudalive can find. */
bool is_service(const char *name);
