/* Preprocessor directives: what the macros stand for, and a file's code without its directives. */
#pragma once

#include "compiler/tokens.h"

enum trait {
	TRAIT_MACRO = 1,
	TRAIT_DEVICE = 2,     /* is or expands to __device__, __global__ or __constant__ */
	TRAIT_KERNEL = 4,     /* __global__ */
	TRAIT_HOST = 8,	      /* __host__ or __managed__ */
	TRAIT_STATEMENT = 16, /* a brace or a semicolon */
};

/* The traits of each spelling that the files have. The caller frees them. */
uint8_t *directives_find_traits(const struct spellings *spellings, const struct tokens *files,
				size_t count);

struct code_token {
	uint32_t id, line;
	uint32_t branch;     /* the number that stands for the #if branch around it, or 0 */
	uint32_t definition; /* which definition of a redefined macro is in effect, or 0 */
	uint32_t partner;    /* of an opening bracket: the index of the closing one; else its own */
};

struct code {
	struct code_token *items;
	size_t count;
};

/* A #define or #undef, or the condition of a branch. Its tokens start with the directive's name. */
struct directive {
	struct code code;
	uint32_t defines; /* the macro, or the number that stands for the branch */
	bool is_macro;
};

struct split_file {
	struct code code;
	bool balanced; /* otherwise no bracket of the code has a partner */
	struct directive *directives;
	size_t directive_count;
	uint32_t last_include; /* the line of the last #include */
};

struct split_file directives_split(struct spellings *spellings, const struct tokens *file);
void split_file_free(struct split_file *file);
