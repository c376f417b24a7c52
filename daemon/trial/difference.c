#include "trial/difference.h"

#include <math.h>

#include "sass/parallel.h"

enum { PIECE = 2 << 20, BLOCK = 256, MOST_THREADS = 8 };

struct piece {
	size_t buffer;
	uint64_t start; /* an offset in the buffer */
	struct difference difference;
};

struct comparison {
	const struct buffers *buffers;
	const struct datatype *const *types;
	struct tolerance tolerance;
	const uint8_t *expected, *got;
	struct piece *pieces;
	size_t piece_count;
	atomic_size_t next;
};

struct span span_around(struct span one, struct span other)
{
	if (!one.end || !other.end)
		return one.end ? one : other;
	return (struct span){ MIN(one.start, other.start), MAX(one.end, other.end) };
}

static void merge(struct difference *sum, const struct difference *later)
{
	if (later->count && (!sum->count || (later->beyond && !sum->beyond))) {
		sum->first = later->first;
		sum->expected = later->expected;
		sum->got = later->got;
	}
	sum->count += later->count;
	sum->beyond += later->beyond;
	sum->largest_error = MAX(sum->largest_error, later->largest_error);
	sum->bytes = span_around(sum->bytes, later->bytes);
}

/* Two NaNs count as equal, unless `got_bits` may be poison that no store has replaced. */
static double error_between(const struct datatype *type, double expected, uint64_t got_bits)
{
	double got = datatype_value(type, got_bits);
	bool may_be_poison = (got_bits | UINT64_C(0x0101010101010101)) << (64 - 8 * type->size) ==
			     UINT64_MAX << (64 - 8 * type->size);
	if (isnan(expected) || isnan(got))
		return isnan(expected) && isnan(got) && !may_be_poison ? 0 : INFINITY;
	return fabs(got - expected);
}

static void judge(const struct comparison *comparison, const struct buffer *buffer,
		  const struct datatype *type, struct difference *value)
{
	struct tolerance tolerance = comparison->tolerance;
	double expected = datatype_value(type, value->expected);
	value->largest_error = error_between(type, expected, value->got);
	if (type->kind == KIND_REAL && (tolerance.rtol || tolerance.atol) &&
	    value->bytes.end > buffer->written.start && value->bytes.start < buffer->written.end &&
	    isfinite(value->largest_error))
		value->beyond =
			value->largest_error > tolerance.atol + tolerance.rtol * fabs(expected);
}

static uint64_t bits_at(const uint8_t *at, uint64_t size)
{
	uint64_t bits = 0;
	if (size == sizeof(uint32_t))
		memcpy(&bits, at, sizeof(uint32_t));
	else
		while (size--)
			bits = bits << 8 | at[size];
	return bits;
}

static void compare_piece(const struct comparison *comparison, struct piece *piece)
{
	const struct buffer *buffer = &comparison->buffers->items[piece->buffer];
	const struct datatype *type = comparison->types ? comparison->types[piece->buffer] : NULL;
	const uint8_t *expected = comparison->expected + buffer->offset,
		      *got = comparison->got + buffer->offset;
	uint64_t end = MIN(piece->start + PIECE, buffer->size), step = type ? type->size : 1;
	struct difference sum = { 0 };
	for (uint64_t block = piece->start; block < end; block += BLOCK) {
		uint64_t stop = MIN(block + BLOCK, end);
		if (!memcmp(expected + block, got + block, stop - block))
			continue;
		for (uint64_t at = block, index = at / step; at < stop; at += step, index++) {
			uint64_t size = MIN(step, stop - at);
			struct difference value = { 1,
						    1,
						    index,
						    bits_at(expected + at, size),
						    bits_at(got + at, size),
						    .bytes = { at, at + size } };
			if (value.expected == value.got)
				continue;
			if (type && type->kind != KIND_HEX)
				judge(comparison, buffer, type, &value);
			merge(&sum, &value);
		}
	}
	piece->difference = sum;
}

static struct error *compare_pieces(void *context, size_t thread)
{
	struct comparison *comparison = context;
	(void)thread;
	for (size_t i; (i = comparison->next++) < comparison->piece_count;)
		compare_piece(comparison, &comparison->pieces[i]);
	return NULL;
}

struct difference *differences_of(const struct buffers *buffers,
				  const struct datatype *const *types, struct tolerance tolerance,
				  const uint8_t *expected, const uint8_t *got)
{
	struct comparison comparison = { buffers, types, tolerance, expected, got };
	struct difference *differences = xcalloc(buffers->count + 1, sizeof *differences);
	uint64_t size = 0;
	for (size_t i = 0; i < buffers->count; size += buffers->items[i++].size)
		for (uint64_t start = 0; start < buffers->items[i].size; start += PIECE)
			*APPEND(comparison.pieces, comparison.piece_count) =
				(struct piece){ i, start };
	free(parallel_run(compare_pieces, &comparison,
			  MIN(MIN(parallel_cores(), MOST_THREADS), size / PIECE + 1)));
	for (size_t i = 0; i < comparison.piece_count; i++)
		merge(&differences[comparison.pieces[i].buffer], &comparison.pieces[i].difference);
	free(comparison.pieces);
	return differences;
}

struct difference *byte_differences_of(const struct buffers *buffers, const uint8_t *expected,
				       const uint8_t *got)
{
	return differences_of(buffers, NULL, (struct tolerance){ 0 }, expected, got);
}
