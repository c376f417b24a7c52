#include "engine/id_list.h"

void id_list_add_all(struct id_list *list, const struct id_list *more)
{
	for (size_t i = 0; i < more->count; i++)
		*APPEND(list->ids, list->count) = more->ids[i];
}

void id_list_free(struct id_list *list)
{
	free(list->ids);
}

bool id_list_has(const struct id_list *list, uint32_t id)
{
	for (size_t i = 0; list && i < list->count; i++)
		if (list->ids[i] == id)
			return true;
	return !list;
}

struct error *id_list_check(const struct id_list *list, const struct patch_list *patches)
{
	for (size_t i = 0; list && i < list->count; i++)
		if (!patch_list_find(patches, list->ids[i]))
			return error_new(ERR_NO_PATCH,
					 "there is no patch %u; cudaliv patches lists them",
					 list->ids[i]);
	return NULL;
}
