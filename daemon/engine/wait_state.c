#include "engine/wait_state.h"

void wait_destroy(struct wait *wait)
{
	if (!wait)
		return;
	for (size_t i = 0; i < wait->outcome_count; i++)
		free(wait->outcomes[i].failure);
	free(wait->outcomes);
	patchset_free(&wait->set);
	free(wait);
}
