/* Applying a patch file. */
#pragma once

#include "change/edit.h"
#include "engine/patchset.h"
#include "linker/project.h"

/* `project` comes from project_for(), and tells afterwards what became of the replacements. */
struct error *change_apply(struct request *request, const struct patchset *set,
			   struct project *project, struct edit_result *ret);
