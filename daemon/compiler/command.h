/* A compile command as a build runs it, and the environment that nvcc obeys. */
#pragma once

#include "compiler/flags.h"

enum compiler { COMPILER_OTHER, COMPILER_CLANG, COMPILER_NVCC };

struct compile_command {
	struct words environment; /* NAME=VALUE, as the line itself sets them */
	struct words flags;
	enum compiler compiler;
	bool is_sound; /* the command has flags, and no no-break space hides one */
};

/* Finds the compiler after any launcher, and the compiler's flags up to the next shell operator. */
struct compile_command command_parse(const struct words *line);
void command_free(struct compile_command *command);

/* Everything that tells how to compile one file. */
struct flag_sources {
	const struct compile_command *command; /* from a database, or NULL */
	const char *command_folder, *database;
	const struct words *given, *environment; /* by the user */
	/* The base of relative paths in `given` and `environment`. */
	const char *folder;
};

/*
 * Adds all flags in nvcc's order: NVCC_PREPEND_FLAGS, the command's, the user's, NVCC_APPEND_FLAGS.
 */
struct error *flags_add_all(struct flags *flags, const struct flag_sources *all);
