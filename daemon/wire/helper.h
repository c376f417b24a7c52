/* The daemon's protocol with cudalive-gpu, the process in which cudalive's own kernels run. */
#pragma once

#include "wire/layout.h"
#include "wire/wire.h"

enum { HELPER_SOCKET_FD = 3 };

/* The helper ends, and frees its GPU memory, when it has been asked nothing for this long. */
enum { HELPER_IDLE_MS = 60000 };

/* What HELPER_SAMPLE's kernel stores until it is patched. */
#define HELPER_SAMPLE_KERNEL "cudalive_sample"
#define HELPER_SAMPLE_VALUE 0x5a17c0deu

enum helper_op {
	HELPER_INVALIDATE,
	HELPER_STRAIGHT,
	HELPER_SAMPLE, /* on the first visible GPU */
	HELPER_LEARN,  /* must be the helper's first request */
	HELPER_LEARN_GRAPHS,
};

struct helper_request {
	enum helper_op op;
	struct gpu_id gpu;
};

struct helper_reply {
	int32_t code;
	double elapsed_ms;
	struct layout layout;	   /* LEARN */
	uint32_t value;		   /* SAMPLE: what every block stored; 0 when they differ */
	char text[WIRE_TEXT_SIZE]; /* the error, or else the GPU's name */
};
