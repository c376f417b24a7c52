/*
 * A process's patches on disk, so that they outlive the daemon.
 * Every call accepts a NULL journal, and then records nothing.
 */
#pragma once

#include <sys/types.h>

#include "engine/patch.h"

struct journal;

/* Loads what an earlier daemon has left. The caller must have claimed the process. */
struct error *journal_open(pid_t pid, uint64_t start_time, struct patch_list *patches,
			   struct journal **ret);

/* Deletes the file when no patch is left to revert, and no arena to use again. */
void journal_close(struct journal *journal, const struct patch_list *patches);

struct error *journal_add(struct journal *journal, const struct patch *patch);
struct error *journal_add_arena(struct journal *journal, const struct arena *arena);
struct error *journal_set_state(struct journal *journal, const struct patch *patch);
struct error *journal_set_gone(struct journal *journal, const struct patch *patch, size_t range);

/* Writes the file anew once it has doubled, without what has been reverted. */
void journal_shrink(struct journal *journal, const struct patch_list *patches);

/* The living processes whose journals hold patches. Deletes the journals of dead ones. */
size_t journal_list_processes(pid_t **ret);
