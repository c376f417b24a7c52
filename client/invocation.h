/*
 * Describes a command, and one invocation of it. The types and descriptions of parameters come from
 * the method table.
 */
#pragma once

#include "base/words.h"
#include "proto/methods.h"

/* An option, and the parameter that it sets. */
struct flag {
	const char *name;
	const char *value;   /* the value's name in --help; NULL for a switch */
	const char *param;   /* NULL when the command's prepare() reads it from `local` */
	const char *summary; /* by default the parameter's; required without a parameter */
	bool repeats;	     /* only without a parameter; `local` then has an array */
	char letter;	     /* the short option, which takes a value; or 0 */
};

struct invocation {
	const struct command *command;
	json_t *params;
	json_t *local;	 /* the options that set no parameter of the method */
	char **operands; /* the operands that no parameter has taken */
	size_t operand_count;
	struct words shielded; /* holds the operands that had to be rewritten */
	const char *socket;
	const char *match; /* picks one process, in place of -p */
	bool json, no_start;
};

struct command {
	const char *name, *synopsis;
	enum method_id method;
	const char *summary; /* by default the method's */
	const char
		*operands[3]; /* the parameters that the operands set; a list takes all the rest */
	const struct flag *flags;
	/* Optional. Completes the parameters, and must use up any operands that are left. */
	struct error *(*prepare)(struct invocation *);
	/* Optional. Replaces the one call to the method; *result may stay NULL. */
	struct error *(*run)(struct invocation *, json_t **result);
	void (*print)(json_t *result);
	/* Optional. Gives the exit status for a result, which may report a failure. */
	int (*verdict)(json_t *result);
};

/* A local option's value, or NULL. */
const char *invocation_local(const struct invocation *invocation, const char *name);
void invocation_free(struct invocation *invocation);

/* A JSON string, or an error for text that is not UTF-8. */
struct error *argument_string(const char *text, json_t **ret);
