/* Installing probes. */
#pragma once

#include "change/request.h"
#include "prober/batch.h"

/* The batch gives the kind of probe, and afterwards holds the outcome for each place. */
struct error *change_probe(struct request *request, struct batch *batch,
			   const struct words *places);
