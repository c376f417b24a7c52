/*
 * What has changed in a source's host code, and which kernels' launches that may touch. A running
 * program keeps its host code, so such a kernel's new code may not suit the launches that it gets.
 */
#pragma once

#include "compiler/snapshot.h"

struct host_changes;

/* Keeps no pointer into the snapshots. Its cost is linear in their size. */
struct host_changes *host_changes_find(const struct source_snapshot *old,
				       const struct source_snapshot *new);

/* Takes NULL, for use as a scope guard. */
void host_changes_free(struct host_changes **changes);

/* Each of these gives a clause that names a change and its place, or NULL. The caller frees it. */

/* A change that any host code depends on. */
char *host_changes_any(const struct host_changes *changes);

/* A change that the kernel's launch depends on. `name` has no namespace or template arguments. */
char *host_changes_in_launch(const struct host_changes *changes, const char *name);

/* A change that the host function `name` depends on. */
char *host_changes_in_function(const struct host_changes *changes, const char *name);

/* A change that both host code and the kernel or device function `name` depend on. */
char *host_changes_shared_with(const struct host_changes *changes, const char *name);
