/* Whether a text is the whole listing of the function that it is given for. */
#pragma once

#include "editor/revision.h"
#include "sass/source.h"

/* Fails if the text's heading, as disasm, cuobjdump or nvdisasm prints it, names another function.
 */
struct error *wholeness_check_name(const char *text, const char *mangled);

/* Fails unless all lines were understood, and they are one function's, for this architecture. */
struct error *wholeness_check_source(const struct source *source, uint32_t arch);

/*
 * Fails if a thread can run past the text's last line, which is the one before `end` in the changed
 * linear listing. The lines from `end` on stand for the old lines that the text leaves out.
 */
struct error *wholeness_check_end(const struct revision *revision, size_t end);
