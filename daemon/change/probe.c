#include "change/probe.h"

static struct error *try_probe(struct request *request, struct batch *batch,
			       const struct words *places)
{
	batch_reset(batch);
	TRY(batch_resolve(batch, places));
	TRY(batch_build(batch));
	return batch_install(batch, &request->options, request->dry_run);
}

struct error *change_probe(struct request *request, struct batch *batch, const struct words *places)
{
	struct error *err;
	batch->lock = &request->lock;
	batch->live = request->target->live;
	batch->progress = request->progress;
	batch->force = request->force;
	do
		err = try_probe(request, batch, places);
	while (lock_should_retry(&request->lock, &err));
	return err;
}
