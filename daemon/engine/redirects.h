/* The patches whose strategy is a redirect, and the rules that the backend has for them. */
#pragma once

#include "engine/program.h"

/* Makes the patch a redirect of the kernel by a rule that has been staged. */
struct binding *patch_bind_rule(struct patch *patch, struct function *kernel,
				const struct listed_rule *rule);

/*
 * Within a command: checks the redirects against the backend's rules. Settles their states, marks
 * redirects without a rule as gone, copies the rules' counts, and adopts any rule whose journal was
 * lost. If the rules cannot be listed, the patches stay as they are. In both cases, each redirected
 * kernel's `redirect` then has the address of its new kernel.
 */
void redirects_verify(struct program *program);

void launch_tallies_sort(struct launch_tally *tallies, size_t count);

/* Returns the launch count for that address, or 0. The tallies must be sorted. */
uint64_t launch_tallies_find(const struct launch_tally *tallies, size_t count, uint64_t address);

/* Within a command: brings each function's `launches` up to date, if the backend counts them. */
void program_count_launches(struct program *program);

/*
 * Clears the launch counts when a command has not fetched them, so that no name is resolved by
 * stale counts.
 */
void program_forget_launches(struct program *program);

/*
 * Pauses or resumes a redirect, and needs no command. While a redirect is paused, launches run the
 * old kernel. After an error the redirect counts as paused.
 */
struct error *redirect_pause(struct program *program, const struct patch *patch, bool pause);

/* Unloads the kernels that were staged and never put in force. */
void redirects_abandon(struct program *program);
