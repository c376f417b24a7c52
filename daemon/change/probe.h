/* Putting probes in. */
#pragma once

#include "change/request.h"
#include "prober/batch.h"

/* The batch tells the kind of probe, and afterwards what became of each place. */
struct error *change_probe(struct request *request, struct batch *batch,
			   const struct words *places);
