/* The patches whose strategy is a redirect, and the rules that the backend has for them. */
#pragma once

#include "engine/program.h"

/* Makes the patch a redirect of the kernel by a rule that has been staged. */
struct binding *patch_bind_rule(struct patch *patch, struct function *kernel,
				const struct listed_rule *rule);

/*
 * Within a command. Settles redirects by the backend's rules, marks those gone that have none,
 * takes their counts, and adopts a rule whose journal was lost. Where no rule can be listed, it
 * leaves the patches as they are. Either way each redirected kernel then leads to its new one.
 */
void redirects_verify(struct program *program);

void launch_tallies_sort(struct launch_tally *tallies, size_t count);

/* The launches at that address, among sorted ones. */
uint64_t launch_tallies_find(const struct launch_tally *tallies, size_t count, uint64_t address);

/* Within a command: brings each function's `launches` up to date, if the backend counts them. */
void program_count_launches(struct program *program);

/* For a command that has not counted them, so that no name is resolved by old counts. */
void program_forget_launches(struct program *program);

/*
 * Needs no command. While a redirect is paused, launches run the old kernel. After an error it
 * counts as paused.
 */
struct error *redirect_pause(struct program *program, const struct patch *patch, bool pause);

/* Unloads the kernels that were staged and never put in force. */
void redirects_abandon(struct program *program);
