/*
 * A lambda's only name is its number in its function, as in each<step()::{lambda(int)#2}>. So when
 * lambdas are added, removed or moved, a kernel's name comes to stand for another launch's code.
 */
#pragma once

#include "linker/project.h"

/* Within a command. Fails with ERR_AMBIGUOUS if the subject's lambda may have another number now.
 */
struct error *lambdas_check(struct project *project, const struct subject *subject,
			    struct build *build);
