#include "sass/parallel.h"

#include <sched.h>

#include "base/cancel.h"

struct strand {
	struct error *(*step)(void *context, size_t index);
	void *context;
	size_t index;
	struct cancel_token *token;
	struct error *error;
	pthread_t thread;
	bool threaded;
};

size_t parallel_cores(void)
{
	cpu_set_t allowed;
	return sched_getaffinity(0, sizeof allowed, &allowed) ? 1 : (size_t)CPU_COUNT(&allowed);
}

static void *run_strand(void *pointer)
{
	struct strand *strand = pointer;
	cancel_token = strand->token;
	strand->error = strand->step(strand->context, strand->index);
	return NULL;
}

struct error *parallel_run(struct error *(*step)(void *context, size_t index), void *context,
			   size_t count)
{
	autofree struct strand *strands = xcalloc(count, sizeof *strands);
	struct error *err = NULL;
	for (size_t i = 0; i < count; i++) {
		strands[i] = (struct strand){ step, context, i, cancel_token };
		strands[i].threaded =
			i && !pthread_create(&strands[i].thread, NULL, run_strand, &strands[i]);
	}
	for (struct strand *strand = strands; strand < strands + count; strand++) {
		if (strand->threaded)
			pthread_join(strand->thread, NULL);
		else
			run_strand(strand);
		err = error_first(err, strand->error);
	}
	return err;
}
