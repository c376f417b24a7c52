/* Finding a subject's new code in a file. */
#pragma once

#include "compiler/build.h"
#include "linker/subjects.h"

struct pick {
	char *name;	/* mangled */
	char *instance; /* what the variant has been given, or NULL */
};

/*
 * By `from` as people type it, or else by the subject's name. For a template that nothing in the
 * file uses, the variant gets an instance. pick_free() is owed after an error too.
 */
struct error *pick_for_subject(struct build *build, struct variant *variant,
			       const struct subject *subject, const char *from, struct pick *ret);
void pick_free(struct pick *pick);
