/* cudaliv: parses a command, calls the daemon and prints the answer. */
#include <stdio.h>

#include "client/commands/group.h"
#include "client/parse/arguments.h"
#include "client/parse/help.h"
#include "client/print/print.h"
#include "client/rpc/daemon.h"
#include "client/rpc/interrupt.h"
#include "config.h"

static int report(const struct invocation *invocation, const struct error *err)
{
	enum exit_status status = error_exit_status(err->code);
	const struct command *command = invocation->command;
	print_error(err, invocation->json, false);
	if (status == EXIT_USAGE && !invocation->json)
		fprintf(stderr, "See cudaliv %s%s--help.\n", command ? command->name : "",
			command ? " " : "");
	return status;
}

static struct error *find_match(struct invocation *invocation)
{
	autojson json_t *found = NULL;
	json_t *text;
	TRY(argument_string(invocation->match, &text));
	autojson json_t *params = json_pack("{so}", "match", text);
	TRY(daemon_call(invocation, METHOD_find, params, &found));
	json_object_update(invocation->params, found);
	return NULL;
}

static struct error *execute(struct invocation *invocation, int *status)
{
	static const struct command for_group = { .run = run_group,
						  .print = print_group,
						  .verdict = verdict_group };
	const struct command *command = invocation->command;
	autojson json_t *result = NULL;
	if (invocation->match)
		TRY(find_match(invocation));
	if (command->prepare)
		TRY(command->prepare(invocation));
	if (is_for_group(invocation))
		command = &for_group;
	TRY(command->run ? command->run(invocation, &result)
			 : daemon_call(invocation, command->method, invocation->params, &result));
	if (!result)
		return NULL;
	if (invocation->json) {
		print_json(result);
	} else {
		command->print(result);
		print_warnings(result);
	}
	if (command->verdict)
		*status = command->verdict(result);
	return NULL;
}

int main(int argc, char **argv)
{
	CLEANUP(invocation_free) struct invocation invocation = { 0 };
	enum request request = REQUEST_COMMAND;
	int status = EXIT_DONE;
	autofree struct error *err = arguments_parse(argc, argv, &invocation, &request);
	if (!err && request == REQUEST_HELP)
		help_print(invocation.command);
	else if (!err && request == REQUEST_VERSION)
		puts("cudaliv " CUDALIVE_VERSION);
	else if (!err)
		err = execute(&invocation, &status);
	if (err)
		status = report(&invocation, err);
	interrupt_heed();
	if (err || (fflush(stdout) == 0 && !ferror(stdout)))
		return status;
	perror("cudaliv: the command was carried out, but its output was lost");
	return EXIT_FAILED;
}
