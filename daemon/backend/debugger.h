/* The debugger's route to a process, through its worker. Modules go by the worker's serials. */
#pragma once

#include "backend/backend.h"
#include "backend/link.h"

/*
 * Starts a command, and takes the debugger unless it is held. The list is valid until the next
 * call.
 */
struct error *debugger_begin(struct link *link, uint32_t reserve_mib, struct module_list *ret);

/* Ends a command. The debugger stays held for `linger_ms`, or for ever if that is negative. */
void debugger_end(struct link *link, int32_t linger_ms);

/* These are for within a command, and are as in struct backend_ops. */
struct error *debugger_image(struct link *link, uint64_t module, bool relocated, struct bytes *ret);
struct error *debugger_read(struct link *link, const struct code_unit *unit,
			    enum code_source source, uint8_t *ret);
struct error *debugger_owns(struct link *link, const struct arena *arena, bool *ret);

/*
 * `units` replaces the commit's own code units: first those of its writes, then those of its gates.
 */
struct error *debugger_commit(struct link *link, const struct commit *commit,
			      const struct code_unit *units, struct commit_result *ret);

/* The grids that keep running. The list is valid until the next call. */
struct error *debugger_survey(struct link *link, const struct running_grid **grids, size_t *count);

/* Releases the debugger, and gives the GPU's stack limit. With an image, it loads that module too.
 */
struct error *debugger_visit(struct link *link, uint32_t device, const struct bytes *image,
			     const char *kernel, uint64_t *stack);
