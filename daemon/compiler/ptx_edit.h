/* Changes to PTX that let it be linked against a live module. The caller frees each result. */
#pragma once

#include "base/error.h"

/*
 * Defines what the text only declares, so that the toolkit accepts it; the linker binds those names
 * to the program's. Variables always, and with `functions`, functions too, as a lone trap.
 */
char *ptx_with_stand_ins(const char *text, bool functions);

/* Moves the __constant__ variables to global memory, where each has an address of its own. */
char *ptx_without_constants(const char *text);

/* Gives `module` with its function `name` replaced by `from`, and what that needs, out of `text`.
 */
struct error *ptx_splice(const char *module, const char *name, const char *text, const char *from,
			 char **ret);

/* In place. ptxas refuses other characters even in comments and file names. */
void ptx_make_ascii(char *text);
