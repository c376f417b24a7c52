/* C++ names. The caller frees each result that is not const. */
#pragma once

#include "base/base.h"

/*
 * Demangles a name, without the file's id that nvcc adds to internal names. A name that is not
 * mangled stays as it is.
 */
char *demangle(const char *name);

/* A demangled name without its tags, such as the [abi:v1] that every kernel of Numba has. */
char *without_abi_tags(const char *name);

/* A demangled name without its return type, namespaces, tags, template arguments and parameters. */
char *bare_name(const char *name);

/* Whether a demangled function's name has template arguments. */
bool is_template_instance(const char *name);

/* The function around the first lambda or unnamed type in a demangled name, or NULL. */
char *lambda_scope(const char *name);

/* Points behind the "void " that the demangled name of a kernel template starts with, if any. */
const char *past_return_type(const char *name);

/* The length of the text without the bracketed part at its end. */
size_t cut_brackets(const char *text, size_t length, char open, char close);

/* A demangled name without the namespaces of Thrust and CUB that differ from build to build. */
char *without_inline_namespaces(const char *demangled);

/* Demangles a name, and applies without_inline_namespaces(). */
char *stable_name(const char *mangled);
bool same_name(const char *one, const char *other);

/* Every level but NAMES_DIFFER satisfies same_name(), each more closely than the one before. */
enum name_match { NAMES_DIFFER, NAMES_ALIKE, NAMES_OF_ONE_FILE, NAMES_EQUAL };
enum name_match name_match_of(const char *one, const char *other);

/* How far two stable names agree. Each level includes those before it. */
enum signature_match {
	SIGNATURES_DIFFER,
	SAME_BARE_NAME,	     /* and they are not instances with different template arguments */
	SAME_BUT_PARAMETERS, /* the same namespaces and template arguments */
	SAME_BUT_QUALIFIERS, /* only const, volatile or restrict may differ in the parameters */
};
enum signature_match signature_match_of(const char *one, const char *other);

/* Whether the name shows internal linkage. Without -rdc, a static kernel's name does not. */
bool has_internal_name(const char *mangled);
bool is_static_of_rdc(const char *mangled);

/* The id of the source file in an internal name, such as 4798e634_6_one_cu; or NULL. */
char *file_id_of(const char *mangled);

/* The id's last part: the file's name, with a _ for all but letters and digits. */
const char *file_id_name(const char *id);
bool file_id_matches(const char *id, const char *path);

/* Whether a variable is one that the compiler has made, such as a string or a table of a sine. */
bool is_literal(const char *mangled);

/* Whether a function is one that the driver provides, and that cudalive can find. */
bool is_service(const char *name);
