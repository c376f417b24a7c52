#include "trial/replay.h"

#include "base/file.h"

/* The copies are `before`, `after`, `start`, `expected`, `other`, and the sandbox's `memory`. */
enum { COPIES_ON_THE_HOST = 6 };
enum { LEAST_LIMIT_MS = 2000, TIMES_THE_OLD = 100, MOST_LIMIT_MS = 600000 };

struct error *replay_open(struct replay *replay)
{
	const struct captured_kernel *kernel = &replay->capture.kernel;
	const struct needs *needs = &replay->old.needs;
	TRY(capture_check_replayable(kernel->name));
	TRY(kernel_of_cubin(&kernel->image, kernel->name, &replay->old));
	for (size_t i = 0; i < needs->parameter_count; i++)
		if ((uint64_t)needs->layout[i].offset + needs->layout[i].size >
		    kernel->arguments.size)
			return error_new(ERR_BAD_FORMAT,
					 "the kernel has more parameters than arguments");
	replay->buffers = buffers_of(&replay->capture, needs->layout, needs->parameter_count);
	return NULL;
}

void replay_free(struct replay *replay)
{
	sandbox_stop(&replay->sandbox);
	capture_free(&replay->capture);
	opened_kernel_free(&replay->old);
	free(replay->buffers.items);
	memory_free(&replay->start);
	memory_free(&replay->expected);
	memory_free(&replay->other);
	free(replay->distrust);
	*replay = (struct replay){ 0 };
}

struct error *replay_load(const struct replay *replay, struct sandbox *sandbox, enum slot slot,
			  const struct captured_kernel *kernel, const struct object *object,
			  struct sandbox_reply *reply)
{
	struct capture described = kernel_describe(&replay->capture, kernel, object);
	struct error *err = sandbox_load(sandbox, slot, &described, reply);
	free(described.variables);
	return err;
}

struct error *replay_revive(struct replay *replay)
{
	struct sandbox_reply reply;
	if (sandbox_is_running(&replay->sandbox))
		return NULL;
	TRY(sandbox_start(&replay->sandbox, &replay->place, &replay->capture, &replay->start));
	TRY(replay_load(replay, &replay->sandbox, SLOT_OLD, &replay->capture.kernel,
			&replay->old.object, &reply));
	if (!reply.end)
		return NULL;
	sandbox_stop(&replay->sandbox);
	return error_new(
		ERR_INCOMPATIBLE,
		"the sandbox's GPU does not load the captured kernel (%s); use one of sm_%u",
		reply.text, replay->capture.arch);
}

struct error *replay_run(struct replay *replay, enum slot slot, uint32_t limit_ms,
			 struct sandbox_reply *reply)
{
	return sandbox_call(&replay->sandbox,
			    &(struct sandbox_request){ SANDBOX_RUN, slot, .limit_ms = limit_ms },
			    reply);
}

uint32_t replay_limit_ms(const struct replay *replay)
{
	return (uint32_t)MIN(MAX(TIMES_THE_OLD * replay->old_us / 1000, LEAST_LIMIT_MS),
			     MOST_LIMIT_MS);
}

struct error *replay_check_host(uint64_t size)
{
	static const char key[] = "MemAvailable:";
	autofree char *text = NULL;
	free(file_read_text("/proc/meminfo", SIZE_MAX, &text));
	const char *line = text ? strstr(text, key) : NULL;
	double needed = in_mib(COPIES_ON_THE_HOST * size),
	       available = line ? strtod(line + strlen(key), NULL) / 1024 : needed;
	return available >= needed
		       ? NULL
		       : error_new(ERR_LIMIT,
				   "a capture of %.0f MiB needs %.0f of the host's memory, which "
				   "has %.0f "
				   "available; free some, or pick a smaller launch with --if",
				   in_mib(size), needed, available);
}
