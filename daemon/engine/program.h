/* A program under edit: its code, reached through a backend, and the patches made to it. */
#pragma once

#include "engine/journal.h"

struct program {
	struct backend *backend;
	struct journal *journal; /* may be NULL */
	struct catalog catalog;
	struct patch_list patches;
	uint64_t last_allocation_end; /* where the next search for free arena space starts */
	const char *monitor; /* the command, nan or catch, that has a probe set on the kernels; or
				NULL */
	bool sites_checked;  /* the patches' sites were checked against the current catalog */
};

/* Destroys the backend and closes the journal too. */
void program_free(struct program *program);

/*
 * Reads the function's resident code, and checks it against the code as loaded and the patches.
 * Patches that are no longer there are marked gone. The caller frees *ret.
 */
struct error *program_read(struct program *program, struct function *function,
			   enum code_source source, uint8_t **ret);

/* Whether the instruction at that offset of `code` is as the driver has put it on the GPU. */
bool function_is_as_loaded_at(const struct function *function, const uint8_t *code,
			      uint64_t offset);

/* A copy of the module's image as compiled, which outlasts the command. */
struct error *program_copy_image(struct program *program, const struct module *module,
				 struct bytes *ret);

bool program_has_patched(const struct program *program, const struct function *function);

/* Numbers the patch, journals it and moves it to the end of the list, unless the request has been
 * cancelled. */
struct error *program_record(struct program *program, struct patch *patch);

/* Sets the patch's state, and records the state in the journal. */
void program_note_state(struct program *program, struct patch *patch, enum patch_state state);

/* Marks one of the patch's ranges as gone, and records that in the journal. */
void program_note_gone(struct program *program, struct patch *patch, struct range *range);
