#include "engine/wait_state.h"

void wait_destroy(struct wait *wait)
{
	if (!wait)
		return;
	for (size_t i = 0; i < wait->meeting_count; i++)
		free(wait->meetings[i].failure);
	free(wait->meetings);
	patchset_free(&wait->set);
	free(wait);
}
