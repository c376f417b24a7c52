/* Finding a subject's new code in a file. */
#pragma once

#include "compiler/build.h"
#include "linker/name_index.h"

struct pick {
	char *name;	/* mangled */
	char *instance; /* what the variant has been given, or NULL */
	bool has_args;	/* set by the caller: the request builds another parameter list */
};

/*
 * By `from` as people type it, or else by the subject's name. For a template that nothing in the
 * file uses, the variant gets an instance. pick_free() is owed after an error too.
 */
struct error *pick_for_subject(struct build *build, struct variant *variant,
			       const struct subject *subject, const char *from, struct pick *ret);
void pick_free(struct pick *pick);

/* The mangled name of the subject's new code in a product of the build, or else the subject's own.
 */
const char *pick_in_object(struct build *build, const struct object *object,
			   const struct subject *subject);

/*
 * For a kernel whose own name the build lacks: the one of its `names` that stands for it, or NULL.
 * That has other qualifiers, or with --args in the request or in its comment, other parameters. It
 * is never an overload that the kernel's module has too.
 */
const struct named *pick_successor(struct build *build, const struct name_index *names,
				   const struct subject *subject, bool has_args);

/* As instance_line() for a kernel, but with whatever parameters the file's template has. */
char *pick_instance_line(const char *name);

/* Whether an instance has failed to compile since its template has other parameters. */
bool pick_may_retry_instance(const struct error *failure);
