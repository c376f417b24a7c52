/*
 * Nothing reports which bytes a launch writes, so each buffer is tested. A buffer is write-only if
 * the old kernel, given other bytes there, puts the expected bytes back and leaves all other
 * buffers as expected.
 */
#include "trial/poison.h"

#include "trial/difference.h"

enum { MOST_TRIED = 64, MOST_FAULTS = 2 };

struct poisoning {
	struct replay *replay;
	struct buffer *buffer;
	struct bytes given; /* the buffer's content before the launch */
	unsigned faults;
};

/* Changes each word minimally, so that an index or a length almost certainly stays valid. */
static void nudge(const struct poisoning *poisoning)
{
	const struct buffer *buffer = poisoning->buffer;
	uint8_t *given = poisoning->given.data;
	memcpy(given, poisoning->replay->start.data + buffer->offset, buffer->size);
	for (uint64_t at = 0; at < buffer->size; at += sizeof(uint64_t)) {
		uint64_t word = 0;
		if (at + sizeof word <= buffer->size)
			memcpy(&word, given + at, sizeof word);
		if (!may_be_address(word) || !capture_region(&poisoning->replay->capture, word))
			given[at] = given[at] ? given[at] - 1 : 1;
	}
}

/* Makes each byte differ from the expected byte, and each floating-point value a NaN. */
static void poison(const struct poisoning *poisoning)
{
	const uint8_t *expected = poisoning->replay->expected.data + poisoning->buffer->offset;
	uint8_t *given = poisoning->given.data;
	for (uint64_t at = 0, size = poisoning->buffer->size; at < size; at++)
		given[at] = UINT8_MAX - (expected[at] == UINT8_MAX);
}

static bool gives_the_rest(const struct poisoning *poisoning)
{
	const struct replay *replay = poisoning->replay;
	struct buffers rest = { 0 };
	bool is_same = true;
	for (size_t i = 0; i < replay->buffers.count; i++)
		if (&replay->buffers.items[i] != poisoning->buffer &&
		    !replay->buffers.items[i].is_unsteady)
			*APPEND(rest.items, rest.count) = replay->buffers.items[i];
	autofree struct difference *differences =
		byte_differences_of(&rest, replay->expected.data, replay->sandbox.memory.data);
	for (size_t i = 0; i < rest.count; i++)
		is_same &= !differences[i].count;
	free(rest.items);
	return is_same;
}

/* Whether the kernel has changed some of the given bytes, and each to the expected one. */
static bool puts_back(const struct poisoning *poisoning)
{
	enum { BLOCK = 256 };
	const struct buffer *buffer = poisoning->buffer;
	const uint8_t *given = poisoning->given.data,
		      *expected = poisoning->replay->expected.data + buffer->offset,
		      *got = poisoning->replay->sandbox.memory.data + buffer->offset;
	bool any = false;
	for (uint64_t block = 0; block < buffer->size; block += BLOCK) {
		uint64_t end = MIN(block + BLOCK, buffer->size);
		if (!memcmp(got + block, given + block, end - block))
			continue;
		any = true;
		for (uint64_t at = block; at < end; at++)
			if (got[at] != given[at] && got[at] != expected[at])
				return false;
	}
	return any;
}

static struct error *try_given(struct poisoning *poisoning)
{
	struct replay *replay = poisoning->replay;
	struct sandbox_reply reply;
	TRY(sandbox_set(&replay->sandbox, poisoning->buffer->offset, &poisoning->given));
	TRY(replay_run(replay, SLOT_OLD, replay_limit_ms(replay), &reply));
	poisoning->faults += reply.end != RUN_ENDED;
	poisoning->buffer->is_output =
		!reply.end && puts_back(poisoning) && gives_the_rest(poisoning);
	return NULL;
}

static void take_written(uint8_t *start, const uint8_t *given, const uint8_t *got, uint64_t size)
{
	for (uint64_t at = 0; at < size; at++)
		start[at] = got[at] != given[at] ? given[at] : start[at];
}

static struct error *try_buffer(struct poisoning *poisoning)
{
	struct replay *replay = poisoning->replay;
	struct buffer *buffer = poisoning->buffer;
	uint8_t *start = replay->start.data + buffer->offset;
	const uint8_t *given = poisoning->given.data;
	nudge(poisoning);
	TRY(try_given(poisoning));
	if (buffer->is_output) {
		poison(poisoning);
		TRY(try_given(poisoning));
	}
	if (buffer->is_output)
		take_written(start, given, replay->sandbox.memory.data + buffer->offset,
			     buffer->size);
	return sandbox_is_running(&replay->sandbox)
		       ? sandbox_set(&replay->sandbox, buffer->offset,
				     &(struct bytes){ start, buffer->size })
		       : replay_revive(replay);
}

struct error *poison_outputs(struct replay *replay)
{
	CLEANUP(memory_free) struct bytes storage = { 0 };
	struct poisoning poisoning = { replay };
	size_t tried = 0;
	TRY(memory_make(replay->capture.size, &storage));
	for (enum buffer_kind kind = 0; kind <= BUFFER_POINTED; kind++) {
		for (size_t i = 0; i < replay->buffers.count; i++) {
			const struct buffer *buffer = poisoning.buffer = &replay->buffers.items[i];
			poisoning.given = (struct bytes){ storage.data, buffer->size };
			if (buffer->kind == kind && !buffer->is_unsteady && tried++ < MOST_TRIED &&
			    poisoning.faults < MOST_FAULTS)
				TRY(try_buffer(&poisoning));
		}
	}
	return NULL;
}
