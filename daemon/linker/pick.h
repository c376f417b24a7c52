/* Finding a subject's new code in a file. */
#pragma once

#include "compiler/build.h"
#include "linker/name_index.h"

struct pick {
	char *name;	/* mangled */
	char *instance; /* the template instantiation that was added to the variant, or NULL */
	bool has_args;	/* set by the caller: the request builds another parameter list */
};

/*
 * Finds the new code by `from` as the user typed it, or else by the subject's name. For a template
 * that nothing in the file uses, the variant gets an instantiation. Call pick_free() after an error
 * too.
 */
struct error *pick_for_subject(struct build *build, struct variant *variant,
			       const struct subject *subject, const char *from, struct pick *ret);
void pick_free(struct pick *pick);

/* The mangled name of the subject's new code in a product of the build, or else the subject's own.
 */
const char *pick_in_object(struct build *build, const struct object *object,
			   const struct subject *subject);

/*
 * For a kernel whose exact name the build lacks, returns the item of `names` that replaces it, or
 * NULL. That successor has other qualifiers, or other parameters if the request or its comment
 * gives --args. An overload that the kernel's module has too is never a successor.
 */
const struct named *pick_successor(struct build *build, const struct name_index *names,
				   const struct subject *subject, bool has_args);

/* As instance_line() for a kernel, but with whatever parameters the file's template has. */
char *pick_instance_line(const char *name);

/* Whether an instance has failed to compile since its template has other parameters. */
bool pick_may_retry_instance(const struct error *failure);
