#include "client/parse/help.h"

#include <stdio.h>

static const char exit_statuses[] =
	"\nExit status: 0 done; 1 failed, with nothing changed; 2 wrong usage; 3 no daemon;\n"
	"4 cannot attach; 5 the target's state is unknown. From try and replay: 6 different;\n"
	"7 faulted; 8 hung.\n";

static const char terms[] =
	"\nA target is an attached process or an open file. A patch is one numbered change that\n"
	"can be reverted. A process is reached by one of two routes: the agent, a library that\n"
	"is loaded into the process, or NVIDIA's debugger API.\n";

static void print_option(const char *option, const char *value, const char *summary)
{
	autofree char *left =
		xasprintf("%s%s %s", *option == '-' ? "" : "--", option, value ? value : "");
	printf("  %-22s %s\n", left, summary);
}

static void print_command(const struct command *command)
{
	printf("usage: cudaliv %s [OPTION]... %s\n%s.\n\n", command->name, command->synopsis,
	       command_summary(command));
	if (strstr(command->synopsis, "PLACE"))
		puts("A PLACE is a kernel's name, a part of it or an address, with an optional "
		     "+OFFSET.\n");
	if (strstr(command->synopsis, "PATCH"))
		puts("A PATCH is a patch's number, as cudaliv patches lists it.\n");
	if (strstr(command->synopsis, "CAPTURE"))
		puts("A CAPTURE is a file that cudaliv capture has written.\n");
	if (strstr(command->synopsis, "DATA"))
		printf("DATA is %s.\n\n",
		       field_find(methods[command->method].params, "at")->summary);
	for (const struct flag *flag = command->flags; flag && flag->name; flag++) {
		autofree char *name = flag->letter
					      ? xasprintf("-%c, --%s", flag->letter, flag->name)
					      : xstrdup(flag->name);
		print_option(name, flag->value,
			     flag->summary
				     ? flag->summary
				     : field_find(methods[command->method].params, flag->param)
					       ->summary);
	}
	if (command_takes_pid(command))
		print_option("-p, --pid", "PID",
			     field_find(methods[command->method].params, "pid")->summary);
	if (command_takes_match(command))
		print_option(
			"match", "NAME",
			"instead of -p: the one process that has this name, or this text in its "
			"command line");
	print_option("json", NULL, "print the result or the error as JSON");
	if (command->method < METHOD_COUNT) {
		print_option("socket", "PATH", "the path of the daemon's socket");
		print_option("no-start", NULL,
			     "fail if no daemon is running, instead of starting one");
	}
	print_option("-h, --help", NULL, "show this help");
}

void help_print(const struct command *command)
{
	if (command) {
		print_command(command);
	} else {
		puts("usage: cudaliv COMMAND [OPTION]...\nRead and change the code of a running "
		     "CUDA program.\n");
		for (size_t i = 0; i < command_count; i++)
			printf("  %-9s %s\n", commands[i].name, command_summary(&commands[i]));
		fputs(terms, stdout);
		puts("\ncudaliv COMMAND --help lists the options, and cudaliv --version shows the "
		     "release.");
	}
	fputs(exit_statuses, stdout);
}
