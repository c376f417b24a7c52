#include "trial/trust.h"

#include <inttypes.h>

#include "trial/difference.h"
#include "trial/poison.h"

enum { FIRST_LIMIT_MS = 10000, RUNS_IN_DOUBT = 4 };

/*
 * A nondeterministic kernel may differ from the program's result this many times as much as its own
 * runs differ from each other.
 */
enum { TIMES_THE_SPREAD = 4, BYTES_OF_A_VALUE = 8 };

static struct error *run_unchanged(struct replay *replay, enum slot slot)
{
	struct sandbox_reply reply;
	TRY(replay_run(replay, slot, FIRST_LIMIT_MS, &reply));
	if (reply.end == RUN_HUNG)
		return error_new(
			ERR_UNTRUSTED,
			"the unchanged kernel does not end in the sandbox within %d s, so it may "
			"wait for the host or for another kernel",
			FIRST_LIMIT_MS / 1000);
	if (reply.end == RUN_REFUSED)
		return error_new(ERR_UNTRUSTED,
				 "the sandbox cannot launch the unchanged kernel (%s)", reply.text);
	if (reply.end)
		return error_new(
			ERR_UNTRUSTED,
			"the unchanged kernel faults in the sandbox (%s), so it uses something "
			"that no plain pointer leads to, such as a texture, a packed pointer or a "
			"function of another module",
			reply.text);
	if (slot == SLOT_OLD)
		replay->old_us =
			replay->old_us ? MIN(replay->old_us, reply.elapsed_us) : reply.elapsed_us;
	return NULL;
}

static bool has_left(const struct replay *replay, const struct bytes *memory)
{
	return !memcmp(replay->sandbox.memory.data, memory->data, memory->size);
}

/* Runs the kernel to set the replay's `expected`, and `other` too if the runs differ. */
static struct error *observe(struct replay *replay, enum slot slot)
{
	memory_free(&replay->expected);
	memory_free(&replay->other);
	TRY(run_unchanged(replay, slot));
	TRY(memory_copy(&replay->sandbox.memory, &replay->expected));
	int runs = has_left(replay, &replay->capture.after) ? 1 : RUNS_IN_DOUBT;
	while (runs-- && !replay->other.data) {
		TRY(run_unchanged(replay, slot));
		if (!has_left(replay, &replay->expected))
			TRY(memory_copy(&replay->sandbox.memory, &replay->other));
	}
	return NULL;
}

static struct difference *spread_of(const struct replay *replay)
{
	return replay->other.data ? byte_differences_of(&replay->buffers, replay->expected.data,
							replay->other.data)
				  : xcalloc(replay->buffers.count + 1, sizeof(struct difference));
}

static char *explain_difference(const struct replay *replay, const struct buffer *buffer,
				const struct difference *difference)
{
	autofree char *title = buffer_title(buffer, NULL);
	bool is_untouched = !memcmp(replay->expected.data + buffer->offset,
				    replay->start.data + buffer->offset, buffer->size);
	if (buffer->kind == BUFFER_GAP)
		return xasprintf("the unchanged kernel writes to %#" PRIx64
				 ", which is in no allocation that its pointers lead to",
				 buffer->address + difference->bytes.start);
	return xasprintf("%" PRIu64 " bytes of %s %s", difference->count, title,
			 is_untouched
				 ? "changed in the program and not in the sandbox, so another "
				   "stream or the host may have written them during the launch"
				 : "come out otherwise in the sandbox than in the program, so the "
				   "kernel reads something that is not captured, such as the "
				   "clock, a texture, or what other work has written meanwhile");
}

static char *compare_with_program(const struct replay *replay)
{
	autofree struct difference *spread = spread_of(replay);
	autofree struct difference *differences = byte_differences_of(
		&replay->buffers, replay->capture.after.data, replay->expected.data);
	for (size_t i = 0; i < replay->buffers.count; i++)
		if (differences[i].count >
		    (spread[i].count ? TIMES_THE_SPREAD * spread[i].count + BYTES_OF_A_VALUE : 0))
			return explain_difference(replay, &replay->buffers.items[i],
						  &differences[i]);
	return NULL;
}

static struct error *load_replacement(struct replay *replay)
{
	const struct captured_kernel *kernel = &replay->capture.replacement;
	CLEANUP(opened_kernel_free) struct opened_kernel opened = { 0 };
	struct sandbox_reply reply;
	TRY(kernel_of_cubin(&kernel->image, kernel->name, &opened));
	TRY(replay_load(replay, &replay->sandbox, SLOT_NEW, kernel, &opened.object, &reply));
	return reply.end ? error_new(ERR_UNTRUSTED,
				     "the sandbox does not load the replacement that the program "
				     "ran (%s)",
				     reply.text)
			 : NULL;
}

static struct error *reproduce(struct replay *replay)
{
	bool is_replaced = replay->capture.replacement.name;
	if (is_replaced)
		TRY(load_replacement(replay));
	TRY(observe(replay, is_replaced ? SLOT_NEW : SLOT_OLD));
	replay->distrust = compare_with_program(replay);
	if (is_replaced)
		TRY(observe(replay, SLOT_OLD));
	autofree struct difference *spread = spread_of(replay);
	for (size_t i = 0; i < replay->buffers.count; i++) {
		replay->buffers.items[i].is_unsteady = spread[i].count;
		replay->buffers.items[i].written = spread[i].bytes;
	}
	return NULL;
}

static void note_written(struct replay *replay)
{
	autofree struct difference *changes =
		byte_differences_of(&replay->buffers, replay->start.data, replay->expected.data);
	for (size_t i = 0; i < replay->buffers.count; i++)
		replay->buffers.items[i].written =
			span_around(replay->buffers.items[i].written, changes[i].bytes);
}

struct error *replay_establish_trust(struct replay *replay)
{
	TRY(memory_copy(&replay->capture.before, &replay->start));
	TRY(replay_revive(replay));
	TRY(reproduce(replay));
	TRY(poison_outputs(replay));
	note_written(replay);
	TRY(run_unchanged(replay, SLOT_OLD));
	if (!replay->distrust && !replay->other.data && !has_left(replay, &replay->expected))
		replay->distrust =
			xstrdup("the unchanged kernel gives other results at some of its runs");
	TRY(run_unchanged(replay, SLOT_EMPTY));
	if (!replay->distrust && has_left(replay, &replay->expected))
		replay->distrust = xstrdup("the launch changes nothing in its memory, so an empty "
					   "kernel would pass too");
	return NULL;
}

struct error *replay_require_trust(const struct replay *replay)
{
	return replay->distrust ? error_new(ERR_UNTRUSTED, "%s", replay->distrust) : NULL;
}

struct error *replay_advise(struct error *err)
{
	if (!err || strchr(err->message, ';'))
		return err;
	autofree struct error *cause = err;
	const char *advice = err->code == ERR_TIMEOUT
				     ? "raise --timeout, and have the program launch it meanwhile"
			     : err->code == ERR_LIMIT
				     ? "free some memory, or pick a smaller launch with --if"
			     : err->code == ERR_UNTRUSTED
				     ? "capture another launch, which --if can pick"
				     : "cudaliv compare times a change in the program instead";
	return err->code == ERR_CANCELLED ? TAKE(cause)
					  : error_new(err->code, "%s; %s", err->message, advice);
}
