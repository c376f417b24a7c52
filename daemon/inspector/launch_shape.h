/* Reads the dimensions that the program launches a kernel with. Call these within a command. */
#pragma once

#include "backend/look.h"
#include "engine/program.h"

/* Catches a launch, and reads its constant bank 0. The query needs its offset, size and timeout. */
struct error *launch_read_bank(struct program *program, struct live *live, struct function *kernel,
			       struct launch_query query, struct launch_info *ret, uint8_t *bytes);

struct launch_shape {
	uint32_t threads;	 /* of a block */
	uint32_t dynamic_shared; /* in bytes */
};

/* `static_shared` is the resident kernel's, without what the driver keeps for itself. */
struct error *launch_read_shape(struct program *program, struct live *live, struct function *kernel,
				uint64_t static_shared, uint32_t timeout_ms,
				struct launch_shape *ret);
