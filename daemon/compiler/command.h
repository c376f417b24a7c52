/* A compile command as a build runs it, and the environment that nvcc obeys. */
#pragma once

#include "compiler/flags.h"

enum compiler { COMPILER_OTHER, COMPILER_CLANG, COMPILER_NVCC };

struct compile_command {
	struct words environment; /* NAME=VALUE, as the line itself sets them */
	struct words flags;
	enum compiler compiler;
	bool is_sound; /* it has flags, and no no-break space hides one */
};

/* Finds the compiler behind whatever starts it, and its flags up to a shell's next operator. */
struct compile_command command_parse(const struct words *line);
void command_free(struct compile_command *command);

/* Everything that tells how to compile one file. */
struct flag_sources {
	const struct compile_command *command; /* from a database, or NULL */
	const char *command_folder, *database;
	const struct words *given, *environment; /* by the user */
	const char *folder;			 /* from which paths in those two count */
};

/* Adds them in nvcc's order: NVCC_PREPEND_FLAGS, the command's, the user's, NVCC_APPEND_FLAGS. */
struct error *flags_add_all(struct flags *flags, const struct flag_sources *all);
