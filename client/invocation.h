/* A command, and one use of it. Types and descriptions of parameters come from the method table. */
#pragma once

#include "base/words.h"
#include "proto/methods.h"

/* An option, and the parameter that it sets. */
struct flag {
	const char *name;
	const char *value;   /* what help calls its value; NULL for a switch */
	const char *param;   /* NULL when the command's prepare() reads it from `local` */
	const char *summary; /* only needed without a parameter */
	bool repeats;	     /* likewise; `local` then has an array */
	char letter;	     /* of its short form, which takes a value; or 0 */
};

struct invocation {
	const struct command *command;
	json_t *params;
	json_t *local;	 /* options that are no parameters */
	char **operands; /* those that no parameter has taken */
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
	/* Optional. The exit status for a result that is bad news. */
	int (*verdict)(json_t *result);
};

/* A local option's value, or NULL. */
const char *invocation_local(const struct invocation *invocation, const char *name);
void invocation_free(struct invocation *invocation);

/* A JSON string, or an error for text that is not UTF-8. */
struct error *argument_string(const char *text, json_t **ret);
