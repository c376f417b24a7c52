#include "client/parse/arguments.h"

#include "client/parse/table.h"

#include <getopt.h>

#include "base/text.h"

enum {
	OPTION_JSON = 256,
	OPTION_SOCKET,
	OPTION_NO_START,
	OPTION_VERSION,
	OPTION_MATCH,
	FIRST_FLAG
};

static const struct option common_options[] = {
	{ "pid", required_argument, NULL, 'p' },
	{ "help", no_argument, NULL, 'h' },
	{ "json", no_argument, NULL, OPTION_JSON },
	{ "socket", required_argument, NULL, OPTION_SOCKET },
	{ "no-start", no_argument, NULL, OPTION_NO_START },
	{ "version", no_argument, NULL, OPTION_VERSION },
};

struct parser {
	struct invocation *invocation;
	enum request request;
	const char *pid;
};

/* Parses a number with a unit, such as 2s, into milliseconds. */
static bool duration_parse(const char *text, uint64_t *ret)
{
	static const struct {
		const char *name;
		double ms;
	} units[] = { { "ms", 1 }, { "s", 1e3 }, { "m", 6e4 }, { "min", 6e4 }, { "h", 3.6e6 } };
	char *unit;
	double number = strtod(text, &unit);
	for (size_t i = 0;
	     unit > text && number >= 0 && number <= INT32_MAX && i < ARRAY_SIZE(units); i++) {
		if (strcasecmp(unit + strspn(unit, " "), units[i].name) == 0) {
			*ret = (uint64_t)(number * units[i].ms);
			return true;
		}
	}
	return false;
}

static struct error *set_param(struct invocation *invocation, const char *name, const char *text,
			       const char *label)
{
	const struct field *field = field_find(methods[invocation->command->method].params, name);
	json_t *old = json_object_get(invocation->params, name), *value = json_true();
	uint64_t number;
	if (field->type == FIELD_INT || field->type == FIELD_IDS) {
		bool is_time = strstr(name, "_ms");
		if (!(number_parse(text, &number) || (is_time && duration_parse(text, &number))) ||
		    number > INT64_MAX)
			return error_new(
				ERR_INVALID_PARAMS, "%s must be a whole number%s, not '%s'", label,
				is_time ? " of milliseconds, or a time such as 2s" : "", text);
		value = json_integer((json_int_t)number);
	} else if (field->type == FIELD_NUMBER) {
		char *end;
		double real = strtod(text, &end);
		if (end == text || *end || !(value = json_real(real)))
			return error_new(ERR_INVALID_PARAMS,
					 "%s must be a number such as 1e-3, not '%s'", label, text);
	} else if (field->type != FIELD_BOOL) {
		TRY(argument_string(text, &value));
	}
	if (field->type == FIELD_IDS || field->type == FIELD_STRINGS) {
		if (!old)
			json_object_set_new(invocation->params, name, old = json_array());
		json_array_append_new(old, value);
		return NULL;
	}
	bool conflict = old && !json_equal(old, value);
	json_object_set_new(invocation->params, name, value);
	return conflict ? error_new(ERR_INVALID_PARAMS, "%s is given twice; give it once", label)
			: NULL;
}

static struct error *take_flag(struct invocation *invocation, const struct flag *flag,
			       const char *text)
{
	autofree char *label = xasprintf("--%s", flag->name);
	if (flag->param)
		return set_param(invocation, flag->param, text, label);
	if (flag->repeats) {
		if (!json_object_get(invocation->local, flag->name))
			json_object_set_new(invocation->local, flag->name, json_array());
		json_array_append_new(json_object_get(invocation->local, flag->name),
				      json_string_nocheck(text));
		return NULL;
	}
	if (flag->value && invocation_local(invocation, flag->name))
		return error_new(ERR_INVALID_PARAMS, "%s is given twice; give it once", label);
	/* The text is not checked, since a file's name need not be UTF-8. */
	json_object_set_new(invocation->local, flag->name, json_string_nocheck(text ? text : ""));
	return NULL;
}

static const struct flag *flag_for(const struct command *command, int option)
{
	const struct flag *flag = command->flags + MAX(option - FIRST_FLAG, 0);
	while (option < FIRST_FLAG && flag->letter != option)
		flag++;
	return flag;
}

static struct error *take_option(struct parser *parser, int option, const char *word)
{
	struct invocation *invocation = parser->invocation;
	switch (option) {
	case 'p':
		parser->pid = optarg;
		return NULL;
	case 'h':
	case OPTION_VERSION:
		parser->request = option == 'h' ? REQUEST_HELP : REQUEST_VERSION;
		return NULL;
	case OPTION_JSON:
		invocation->json = true;
		return NULL;
	case OPTION_SOCKET:
		invocation->socket = optarg;
		return NULL;
	case OPTION_NO_START:
		invocation->no_start = true;
		return NULL;
	case OPTION_MATCH:
		invocation->match = optarg;
		return NULL;
	case ':':
		return error_new(ERR_INVALID_PARAMS, "%s needs a value", word);
	case '?':
		return error_new(ERR_INVALID_PARAMS, "%s is not an option here", word);
	default:
		return take_flag(invocation, flag_for(invocation->command, option), optarg);
	}
}

/* Goes on after an error, so that a later --json still shapes the message. */
static struct error *take_options(struct parser *parser, int argc, char **argv,
				  bool stop_at_operand)
{
	const struct command *command = parser->invocation->command;
	autofree struct option *options = NULL;
	autofree char *letters = xstrdup(stop_at_operand ? "+:p:h" : ":p:h");
	size_t count = 0;
	for (size_t i = 0; i < ARRAY_SIZE(common_options); i++)
		*APPEND(options, count) = common_options[i];
	for (int i = 0; command && command->flags && command->flags[i].name; i++) {
		const struct flag *flag = &command->flags[i];
		*APPEND(options, count) =
			(struct option){ flag->name, flag->value ? required_argument : no_argument,
					 NULL, flag->letter ? flag->letter : FIRST_FLAG + i };
		if (flag->letter)
			append_text(&letters, "%c:", flag->letter);
	}
	if (command && command_takes_match(command))
		*APPEND(options, count) =
			(struct option){ "match", required_argument, NULL, OPTION_MATCH };
	APPEND(options, count)->name = NULL;
	struct error *err = NULL;
	optind = 0;
	for (int option; (option = getopt_long(argc, argv, letters, options, NULL)) != -1;)
		err = error_first(err, take_option(parser, option, argv[optind - 1]));
	return err;
}

static struct error *take_operands(struct invocation *invocation)
{
	const struct command *command = invocation->command;
	for (size_t i = 0; invocation->operand_count && i < ARRAY_SIZE(command->operands) &&
			   command->operands[i];) {
		const char *name = command->operands[i];
		enum field_type type = field_find(methods[command->method].params, name)->type;
		autofree char *label =
			xasprintf("the %s", type == FIELD_IDS ? "number of a patch" : name);
		TRY(set_param(invocation, name, *invocation->operands++, label));
		invocation->operand_count--;
		i += type != FIELD_IDS && type != FIELD_STRINGS;
	}
	if (invocation->operand_count && !command->prepare)
		return error_new(ERR_INVALID_PARAMS, "'%s' is one argument too many",
				 *invocation->operands);
	return NULL;
}

/* Puts a space before each negative number, so that getopt does not take it for an option. */
static void shield_numbers(struct invocation *invocation, int argc, char **argv)
{
	for (int i = 1; i < argc; i++) {
		char *end;
		strtod(argv[i], &end);
		if (*argv[i] != '-' || end == argv[i])
			continue;
		words_add(&invocation->shielded, " %s", argv[i]);
		argv[i] = invocation->shielded.items[invocation->shielded.count - 1];
	}
}

struct error *arguments_parse(int argc, char **argv, struct invocation *invocation,
			      enum request *ret)
{
	struct parser parser = { .invocation = invocation };
	*invocation = (struct invocation){ .params = json_object(), .local = json_object() };
	TRY(take_options(&parser, argc, argv, true));
	if (optind < argc && strcmp(argv[optind], "help") == 0) {
		parser.request = REQUEST_HELP;
		optind++;
	}
	argc -= optind;
	argv += optind;
	if (argc && !(invocation->command = command_find(*argv)))
		return error_new(ERR_INVALID_PARAMS, "there is no command '%s'", *argv);
	if (argc && invocation->command->method == METHOD_poke)
		shield_numbers(invocation, argc, argv);
	if (argc)
		TRY(take_options(&parser, argc, argv, invocation->command->method == METHOD_COUNT));
	*ret = parser.request;
	if (parser.request != REQUEST_COMMAND)
		return NULL;
	if (!argc)
		return error_new(ERR_INVALID_PARAMS, "a command is missing");
	if (parser.pid && !command_takes_pid(invocation->command))
		return error_new(ERR_INVALID_PARAMS, "%s takes no -p", *argv);
	if (parser.pid)
		TRY(set_param(invocation, "pid", parser.pid, "the pid"));
	invocation->operands = argv + optind;
	invocation->operand_count = (size_t)(argc - optind);
	TRY(take_operands(invocation));
	return invocation->match && json_object_get(invocation->params, "pid")
		       ? error_new(ERR_INVALID_PARAMS, "give either a pid or --match")
		       : NULL;
}
