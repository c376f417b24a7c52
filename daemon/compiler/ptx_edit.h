/* Changes to PTX that let it be linked against a live module. The caller frees each result. */
#pragma once

#include "base/error.h"

/*
 * Defines stand-ins for what the text only declares, so that the toolkit accepts it; the linker
 * binds those names to the program's. Variables always get a stand-in. With `functions`, each
 * function gets a lone trap too.
 */
char *ptx_with_stand_ins(const char *text, bool functions);

/* Moves the __constant__ variables to global memory, where each has an address of its own. */
char *ptx_without_constants(const char *text);

/*
 * Sets *ret to `module` with its function `name` replaced by the function `from` of `text`,
 * together with whatever `from` needs.
 */
struct error *ptx_splice(const char *module, const char *name, const char *text, const char *from,
			 char **ret);

/* Replaces non-ASCII characters in comments and file names, in place, since ptxas refuses them. */
void ptx_make_ascii(char *text);
