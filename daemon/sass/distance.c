#include "sass/distance.h"

#include "sass/syntax.h"

static void add_trait(struct traits *traits, uint32_t place, const char *text, size_t length)
{
	uint32_t hash = (place + 1) * 0x9e3779b1u;
	while (length--)
		hash = (hash ^ (uint8_t)*text++) * 0x01000193u;
	hash = (hash ^ hash >> 15) * 0x85ebca6bu >> 23;
	traits->bits[hash / 64] |= UINT64_C(1) << hash % 64;
}

static void add_operand(struct traits *traits, uint32_t place, const char *text, size_t length)
{
	for (size_t at = 0, part; at < length; at += part) {
		bool sign = strchr("-|~!", text[at]);
		part = sign ? 1 : 1 + strcspn(text + at + 1, ".,|[+]");
		part = MIN(part, length - at);
		add_trait(traits, place, text + at, part);
		/* What kind of operand it is weighs more than its signs and suffixes. */
		if (!sign && text[at] != '.')
			add_trait(traits, place + 1000, text + at, part);
	}
}

struct traits traits_of(const char *shape)
{
	struct traits traits = { 0 };
	const char *at = shape + shape_operation(shape), *previous = at;
	for (size_t length; *at == '.'; previous = at, at += length) {
		length = 1 + shape_operation(at + 1);
		add_trait(&traits, 0, at, length);
		/* Order tells F2F.F32.F64 from F2F.F64.F32. */
		if (previous != at && strpbrk(previous, "0123456789") < at &&
		    strpbrk(at, "0123456789") && strpbrk(at, "0123456789") < at + length)
			add_trait(&traits, 0, previous, (size_t)(at - previous) + length);
	}
	/* Predicates come and go, so they are counted apart from the other operands. */
	uint32_t others = 0, predicates = 0;
	for (size_t length; *at++; at += length) {
		length = strcspn(at, ",");
		bool predicate = length && strchr("pq", at[length - 1]);
		predicates = predicate ? predicates + 1 : 0;
		others += !predicate;
		add_operand(&traits, 1 + 8 * (predicate ? MIN(others, 2) : others) + predicates, at,
			    length);
	}
	return traits;
}

int traits_distance(const struct traits *a, const struct traits *b)
{
	int distance = 0;
	for (size_t i = 0; i < ARRAY_SIZE(a->bits); i++)
		distance += __builtin_popcountll(a->bits[i] ^ b->bits[i]);
	return distance;
}
