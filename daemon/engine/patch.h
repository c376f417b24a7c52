/* The record of what cudalive has changed in a program. */
#pragma once

#include "engine/catalog.h"

/* Enough of a function to tell it from whatever has its address later. */
struct site {
	char *name;
	uint64_t address, size, module_id;
	uint32_t device;
	struct digest digest;
};

/* Code in an arena, to which a patch branches. The engine does not look into it. */
struct annex {
	uint64_t address;
	struct bytes content;
};

/* A run of changed instructions. */
struct range {
	struct site site;
	uint64_t offset, size;
	uint8_t *before, *after;
	struct annex
		annex; /* of the patch, for this function: only its first range there has one */
	bool gone;     /* its module was unloaded, or its bytes are no longer there */
};

/* A variable that new code has brought, in an arena. Later replacements share it. */
struct variable {
	char *name;
	uint64_t address, size;
};

/* New code for a whole kernel or device function. Its patch's ranges are the jumps to it. */
struct replacement {
	char *name, *from; /* mangled: in the program, and in the cubin */
	char *source;	   /* the file that it was made from */
	struct bytes cubin;
	struct digest digest; /* of that code, to tell whether a file has changed it */
	struct span room;
	uint64_t *kernels; /* the addresses of those whose launches can run it */
	struct variable *variables;
	size_t kernel_count, variable_count;
};

/* Code that runs before one instruction. Its patch's one range is the jump to it. */
struct probe {
	char *print, *condition, *hook; /* as they were typed; "" when absent */
	struct span room;
	uint64_t counters; /* in the room; 0 for one of the timer's */
	struct span ring;  /* for its records, in a host arena; empty if it makes none */
};

enum patch_state {
	PATCH_APPLYING, /* the outcome is not known until the code has been read */
	PATCH_APPLIED,
	PATCH_REVERTING, /* likewise */
	PATCH_PARTIAL,	 /* a failed write could not be undone */
	PATCH_REMOVED,
};

struct patch {
	uint32_t id;
	enum patch_state state;
	int64_t time;
	bool saved;    /* to a cubin or a patch file, by this daemon */
	bool exported; /* by the latest export, which its client may yet fail to store */
	struct range *ranges;
	size_t range_count;
	struct replacement *replacement; /* NULL for most */
	struct probe *probe;		 /* likewise */
};

/* Oldest first, so their ids ascend. */
struct patch_list {
	struct patch *items;
	size_t count;
	uint32_t last_id;
	struct arena *arenas; /* they outlive the patches that use them */
	size_t arena_count;
	bool is_version_1; /* it comes from such a journal, and has not met a catalog yet */
	/* These two spare a plain write from looking at every patch. */
	size_t settled; /* the patches before this index are applied or partial */
	bool elaborate; /* some may have an annex, a replacement or a probe */
};

bool site_is(const struct site *site, struct function *function);
struct site site_of(struct function *function);

/* Whether the range is in that function and has not been found gone. */
bool range_is_in(const struct range *range, const struct function *function);

bool patch_is_elaborate(const struct patch *patch);
bool patch_is_gone(const struct patch *patch);
const char *patch_state_name(enum patch_state state);
void patch_free(struct patch *patch);
void replacement_destroy(struct replacement *replacement);
void probe_destroy(struct probe *probe);

/* The code and data of a replacement or a probe that is in place; else empty. */
struct span patch_room(const struct patch *patch);

void patch_list_set_state(struct patch_list *list, struct patch *patch, enum patch_state state);

struct patch *patch_list_find(const struct patch_list *list, uint64_t id);

/* The oldest patch that has been neither saved nor exported, or NULL. */
const struct patch *patch_list_first_unsaved(const struct patch_list *list);

/* How many of the patches are not gone. */
size_t patch_list_in_place(const struct patch_list *list);

/*
 * The annexes of the function's patches, newest first, each with its address counted from the
 * function's. The caller frees the array; the contents stay the patches'.
 */
size_t patch_list_annexes(const struct patch_list *list, const struct function *function,
			  struct annex **ret);

/* The newest patch that holds the instruction at this address, also in an annex, or NULL. */
struct patch *patch_list_at(const struct patch_list *list, uint64_t address);

/* Likewise for each instruction of the function, in one pass. The caller frees the array. */
const struct patch **patch_list_by_instruction(const struct patch_list *list,
					       const struct function *function);

/* The newest patch to the function around this address, or NULL. */
struct patch *patch_list_near(const struct patch_list *list, uint64_t address);

/* The replacement that keeps the function's instruction at this offset from running, or NULL. */
struct patch *patch_list_replacing(const struct patch_list *list, const struct function *function,
				   uint64_t offset);

/* Whether the function has a patch other than a replacement. */
bool patch_list_has_edits(const struct patch_list *list, const struct function *function);

/* The probe at that offset of the function, or anywhere in it with ANY_OFFSET; or NULL. */
#define ANY_OFFSET UINT64_MAX
struct patch *patch_list_probing(const struct patch_list *list, const struct function *function,
				 uint64_t offset);

/* The arena that holds the address, or NULL. */
const struct arena *patch_list_arena(const struct patch_list *list, uint64_t address);

/* Fails if a replacement keeps that instruction from running, or a probe has moved it. */
struct error *patch_list_check_in_use(const struct patch_list *list, struct function *function,
				      uint64_t offset);

/* Drops the patches in state PATCH_REMOVED. Pointers to patches do not survive this. */
void patch_list_sweep(struct patch_list *list);
void patch_list_free(struct patch_list *list);
