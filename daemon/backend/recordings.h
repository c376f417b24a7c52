/* Having a process's agent time its launches. It makes one recording at a time. */
#pragma once

#include "backend/live.h"
#include "base/words.h"
#include "wire/recording.h"

struct recording_request {
	const struct code_unit *kernel; /* the program's one to time; NULL for all */
	enum time_source source;
	uint64_t most_launches;
	uint32_t most_ms;
	const struct words *folders; /* in which CUPTI may lie */
};

struct recording {
	struct recording_report report;
	struct timed_kernel {
		struct recorded_kernel facts;
		char *name;	  /* mangled */
		uint64_t address; /* of the program's function; 0 if it is none of those */
	} * kernels;
	struct recorded_launch *launches;
	size_t kernel_count, launch_count;
};

void recording_free(struct recording *recording);

/*
 * The `owner` of each call is any address that stands for its request. The first fails with
 * ERR_BUSY while another request records, and with ERR_NO_FAST_ROUTE if that source is not to be
 * had.
 */
struct error *recording_start(struct live *live, const void *owner,
			      const struct recording_request *request);
struct error *recording_ask(struct live *live, const void *owner, struct recording_report *ret);

/* Ends it, and frees the agent for the next. With NULL, what it has recorded is dropped. */
struct error *recording_finish(struct live *live, const void *owner, struct recording *ret);

/* Whether another request has been waiting for its turn. */
bool recording_is_awaited(const struct live *live);
