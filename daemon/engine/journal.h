/*
 * A process's patches on disk, so that they outlive the daemon.
 * Every call accepts a NULL journal, and then records nothing.
 */
#pragma once

#include <sys/types.h>

#include "engine/patch.h"

struct journal;
struct meeting;

/* Loads what an earlier daemon has left. The caller must have claimed the process. */
struct error *journal_open(pid_t pid, uint64_t start_time, struct patch_list *patches,
			   struct journal **ret);

/* Deletes the file when no patch is left to revert, and no arena to use again. */
void journal_close(struct journal *journal, const struct patch_list *patches);

/* For a patch that is about to join the list. It must not be written if this fails. */
struct error *journal_add(struct journal *journal, const struct patch_list *patches,
			  const struct patch *patch);

/*
 * These cannot fail, so that a full disk stops no revert. A record that is missing is made up for
 * before the next patch, and reading the code shows the states without it.
 */
void journal_add_arena(struct journal *journal, const struct arena *arena);
void journal_set_state(struct journal *journal, const struct patch *patch);
void journal_set_gone(struct journal *journal, const struct patch *patch,
		      const struct range *range);
void journal_add_meeting(struct journal *journal, const struct patch *patch,
			 const struct meeting *meeting);

/* Writes the file anew if it has doubled, lacks a record or has been deleted. */
void journal_maintain(struct journal *journal, const struct patch_list *patches);

/* Writes it anew now, or else before the next patch. */
void journal_rewrite(struct journal *journal, const struct patch_list *patches);

/* The living processes whose journals hold patches. Deletes the journals of dead ones. */
size_t journal_list_processes(pid_t **ret);
bool journal_has_patches(pid_t pid);
