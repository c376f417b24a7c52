/*
 * cudaliv run becomes the program, so the terminal, signals and exit status need no passing on.
 * Yama's permission survives an exec but not a fork, hence the preloaded library for children.
 */
#include <errno.h>
#include <stdio.h>
#include <sys/prctl.h>
#include <unistd.h>

#include "base/child.h"
#include "client/actions.h"

#define PRELOAD "libcudalive-attachable.so"

/* The loader splits LD_PRELOAD at spaces, but LD_LIBRARY_PATH only at colons. */
static void preload(char *library)
{
	const char *others = env_value("LD_PRELOAD"), *search = env_value("LD_LIBRARY_PATH");
	bool by_name = strchr(library, ' ');
	autofree char *list = xasprintf("%s%s%s", others ? others : "", others ? ":" : "",
					by_name ? PRELOAD : library);
	setenv("LD_PRELOAD", list, 1);
	if (by_name) {
		*strrchr(library, '/') = 0;
		autofree char *folders =
			xasprintf("%s%s%s", search ? search : "", search ? ":" : "", library);
		setenv("LD_LIBRARY_PATH", folders, 1);
	}
}

struct error *exec_attachable(struct invocation *invocation)
{
	autofree char *library = NULL;
	if (!invocation->operand_count)
		return error_new(ERR_INVALID_PARAMS,
				 "give the command to run, as in cudaliv run -- python train.py");
	TRY(own_file_find(PRELOAD, &library));
	preload(library);
	/* Fails where there is no Yama, and then nothing is needed. */
	prctl(PR_SET_PTRACER, PR_SET_PTRACER_ANY);
	execvp(*invocation->operands, invocation->operands);
	int failure = errno;
	fprintf(stderr, "cudaliv: cannot run %s: %s; check its name and PATH\n",
		*invocation->operands, strerror(failure));
	/* As a shell would. */
	_exit(failure == ENOENT ? 127 : 126);
}
