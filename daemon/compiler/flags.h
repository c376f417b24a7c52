/* What a build's flags say about device code, sorted by the step that needs it. */
#pragma once

#include "base/error.h"
#include "base/words.h"

/* The kinds of include folder, in the order in which the preprocessor searches them. */
enum folder_kind {
	FOLDER_QUOTED,	    /* -iquote */
	FOLDER_HOST,	    /* -Xcompiler -I */
	FOLDER_OWN,	    /* -I */
	FOLDER_ENVIRONMENT, /* CPATH */
	FOLDER_HOST_SYSTEM,
	FOLDER_SYSTEM,
	FOLDER_LAST, /* CPLUS_INCLUDE_PATH and -idirafter */
	FOLDER_KINDS
};

struct flags {
	struct words search[FOLDER_KINDS]; /* absolute */
	struct words folders;		   /* all of `search`, in order */
	struct words own_folders;	   /* `folders` without the system's */
	/* Each is NAME=VALUE, or a NAME to undefine. The host compiler's take effect first. */
	struct words host_macros, macros;
	struct words included;	   /* the files of -include */
	struct words options;	   /* for NVRTC and nvcc alike; each is one plain word to a shell */
	struct words nvcc_options; /* for nvcc alone; plain words too */
	struct words host_options; /* for the host compiler, which is nvcc's preprocessor */
	struct words assembler;	   /* for ptxas */
	struct words targets;	   /* as -gencode has them */
	char *arch, *code;	   /* -arch and -code */
	char *host_compiler;	   /* -ccbin */
	bool needs_nvcc;	   /* some flag has a meaning that NVRTC cannot give it */
	bool forwards_unknown;
	size_t count;	/* of the words that have been read */
	char *preamble; /* C++ to go before the source */
};

/* A list of flags, and where it comes from. */
struct flag_source {
	const char *folder; /* the base of relative paths */
	/*
	 * Cudalive found the flags itself, so the options files that they name must pass the check
	 * in trust.h.
	 */
	bool found;
	int depth; /* how deeply options files are nested */
};

void flags_free(struct flags *flags);

typedef struct error *flag_adder(struct flags *flags, const struct words *given,
				 struct flag_source source);

/*
 * Each function adds the flags of one program. A flag is obeyed, has no bearing on device code, or
 * is refused.
 */
struct error *flags_add_for_nvcc(struct flags *flags, const struct words *given,
				 struct flag_source source);
struct error *flags_add_for_host(struct flags *flags, const struct words *given,
				 struct flag_source source);
struct error *flags_add_for_clang(struct flags *flags, const struct words *given,
				  struct flag_source source, flag_adder *add_for_nvcc);
struct error *flags_add_for_ptxas(struct flags *flags, const struct words *given);

/* Adds nvcc's flags as a user has given them. */
struct error *flags_add(struct flags *flags, const struct words *given, const char *folder);

/* Adds the macros that are in effect in the end, in the form that `macros` has. */
void flags_list_macros(const struct flags *flags, struct words *ret);

/* Appends the #define or #undef for an item of `macros`. */
void macro_append_line(char **text, const char *macro);

/* The lines of C++ that the flags' macros and included files stand for. */
char *flags_as_source(const struct flags *flags);

/* The rest are helpers for the parsers of flags. */

/* Whether a shell would take the text as it is, and as one word. */
bool flag_is_plain(const char *text);

/*
 * Whether the word matches one of the space-separated names. A name that ends in * matches as a
 * prefix.
 */
bool flag_is_among(const char *word, const char *names);

/* Whether the word is a source or an object file in a command that cudalive found itself. */
bool flag_is_input(const char *word, struct flag_source source);

struct error *flag_refuse(const char *word, const char *reason) __attribute__((returns_nonnull));
struct error *flag_refuse_for_shell(const char *word) __attribute__((returns_nonnull));

/* Counts a list of flags, and refuses more than any build has. */
struct error *flags_count(struct flags *flags, size_t count);

/* Reads the options file `name`, and updates *source to describe the flags in that file. */
struct error *flags_read_file(const char *name, struct flag_source *source, char **ret);

/* Adds NAME=VALUE, or NAME if there is no value, in the place of an earlier option of that name. */
struct error *flags_set_option(struct words *options, const char *name, const char *value);

struct error *flags_add_macro(struct words *macros, bool defines, const char *text);
void flags_add_folder(struct flags *flags, enum folder_kind kind, const char *name,
		      const char *folder);
struct error *flags_add_included(struct flags *flags, const char *name, const char *folder);
