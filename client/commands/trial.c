#include "client/commands/trial.h"

#include <errno.h>
#include <unistd.h>

#include "base/child.h"
#include "base/file.h"
#include "client/commands/actions.h"
#include "client/commands/replace.h"
#include "client/print/print.h"
#include "wire/capture.h"
#include "wire/sandbox.h"

/*
 * Whether the operand names a capture file instead of a kernel. No kernel's name ends in .launch or
 * is the path of a file, so a damaged capture is still recognised.
 */
static bool is_capture(const char *operand)
{
	char start[sizeof CAPTURE_MAGIC] = "";
	const char *dot = strrchr(operand, '.');
	free(file_read_start(operand, &(struct bytes){ (uint8_t *)start, sizeof start - 1 }));
	return !strcmp(start, CAPTURE_MAGIC) || (dot && !strcasecmp(dot, ".launch")) ||
	       (strchr(operand, '/') && !access(operand, F_OK));
}

struct error *prepare_try(struct invocation *invocation)
{
	json_t *params = invocation->params;
	TRY(prepare_replace(invocation));
	if (!is_capture(text_of(params, "kernel")))
		return NULL;
	json_object_set(params, "capture", json_object_get(params, "kernel"));
	json_object_del(params, "kernel");
	return make_absolute(invocation, "capture");
}

int verdict_try(json_t *result)
{
	const char *verdict = text_of(result, "verdict");
	return !strcmp(verdict, "different") ? EXIT_DIFFERENT
	       : !strcmp(verdict, "faulted") ? EXIT_FAULTED
	       : !strcmp(verdict, "hung")    ? EXIT_HUNG
					     : EXIT_DONE;
}

struct error *prepare_capture(struct invocation *invocation)
{
	if (invocation->operand_count)
		return error_new(ERR_INVALID_PARAMS,
				 "'%s' is one argument too many; give the file with -o",
				 *invocation->operands);
	if (!json_object_get(invocation->params, "path"))
		return error_new(ERR_INVALID_PARAMS,
				 "give the file to write, as in -o attention.launch");
	return prepare_path(invocation);
}

struct error *exec_replay(struct invocation *invocation)
{
	autofree char *program = NULL;
	if (invocation->operand_count != 1)
		return error_new(ERR_INVALID_PARAMS,
				 "give one capture, as in cudaliv replay attention.launch");
	TRY(own_file_find(SANDBOX_PROGRAM, &program));
	execv(program, (char *[]){ program, *invocation->operands, NULL });
	return error_new(ERR_FILE, "cannot run %s: %s; install cudalive again", program,
			 strerror(errno));
}
