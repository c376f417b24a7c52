/* A choice of patches, by their ids. */
#pragma once

#include "engine/patch.h"

struct id_list {
	uint32_t *ids;
	size_t count;
};

void id_list_add_all(struct id_list *list, const struct id_list *more);

void id_list_free(struct id_list *list);

/* Whether the list has the id. A NULL list stands for all patches. */
bool id_list_has(const struct id_list *list, uint32_t id);

struct error *id_list_check(const struct id_list *list, const struct patch_list *patches);
