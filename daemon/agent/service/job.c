#include "agent/service/job.h"

#include "agent/hooks/gates.h"

bool job_claim(const struct job *job)
{
	uint32_t claim = CLAIM_OPEN;
	return (!job->request.context || job->request.unloads == gate_unloads()->ended) &&
	       !daemon_has_gone(job->channel) &&
	       (atomic_compare_exchange_strong(&job->channel->claim, &claim, CLAIM_TAKEN) ||
		claim == CLAIM_TAKEN);
}
