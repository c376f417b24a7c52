/* Having a process's agent time its launches. It makes one recording at a time. */
#pragma once

#include "backend/live.h"
#include "base/words.h"
#include "wire/recording.h"

struct recording_request {
	const struct code_unit *kernel; /* the program's kernel to time; NULL for all */
	enum time_source source;
	uint64_t most_launches;
	uint32_t most_ms;
	const struct words *folders; /* where to look for CUPTI */
};

struct recording {
	struct recording_report report;
	struct timed_kernel {
		struct recorded_kernel facts;
		char *name;	  /* mangled */
		uint64_t address; /* of the program's function; 0 if no hook saw its launches */
	} * kernels;
	struct recorded_launch *launches;
	size_t kernel_count, launch_count;
};

void recording_free(struct recording *recording);

/*
 * The `owner` of each call is any address that identifies its request. recording_start() fails with
 * ERR_BUSY while another request records, and with ERR_NO_FAST_ROUTE if the time source is not
 * available.
 */
struct error *recording_start(struct live *live, const void *owner,
			      const struct recording_request *request);
struct error *recording_ask(struct live *live, const void *owner, struct recording_report *ret);

/*
 * Ends the recording, and frees the agent for the next. If `ret` is NULL, the results are dropped.
 */
struct error *recording_finish(struct live *live, const void *owner, struct recording *ret);

/* Whether another request has been waiting for its turn. */
bool recording_is_awaited(const struct live *live);
