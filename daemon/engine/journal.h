/*
 * A process's patches on disk, so that they outlive the daemon.
 * Every call accepts a NULL journal, and then records nothing.
 */
#pragma once

#include <sys/types.h>

#include "engine/patch.h"

struct journal;
struct wait_outcome;

/* Loads what an earlier daemon has left. The caller must have claimed the process. */
struct error *journal_open(pid_t pid, uint64_t start_time, struct patch_list *patches,
			   struct journal **ret);

/* Closes the journal. Deletes its file if no patch is left to revert and no arena to reuse. */
void journal_close(struct journal *journal, const struct patch_list *patches);

/*
 * Records a patch that is about to join the list. If this fails, the patch's code must not be
 * written.
 */
struct error *journal_add(struct journal *journal, const struct patch_list *patches,
			  const struct patch *patch);

/*
 * These four calls cannot fail, so that a full disk never stops a revert. If a record is lost, the
 * journal is rewritten before the next patch. Until then, reading the code shows the states of the
 * patches.
 */
void journal_add_arena(struct journal *journal, const struct arena *arena);
void journal_set_state(struct journal *journal, const struct patch *patch);
void journal_set_gone(struct journal *journal, const struct patch *patch,
		      const struct range *range);
void journal_add_wait_outcome(struct journal *journal, const struct patch *patch,
			      const struct wait_outcome *outcome);

/* Rewrites the journal if it has doubled in size, lacks a record or has been deleted. */
void journal_maintain(struct journal *journal, const struct patch_list *patches);

/* Rewrites the journal now or, if that fails, before the next patch. */
void journal_rewrite(struct journal *journal, const struct patch_list *patches);

/* The living processes whose journals hold patches. Deletes dead processes' journals. */
size_t journal_list_processes(pid_t **ret);
bool journal_has_patches(pid_t pid);
