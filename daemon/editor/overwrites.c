#include "editor/overwrites.h"

#include "editor/flow.h"
#include "editor/timing.h"
#include "editor/usage.h"

/* The accesses in one queue read their registers in order. */
enum queue { QUEUE_NONE, QUEUE_GLOBAL, QUEUE_SHARED, QUEUE_SURFACE };

/* The last store that is to read a register. */
struct claim {
	enum queue queue;
	size_t store;
	word_t waits; /* a wait on any of these barriers ends the claim */
};

static enum queue queue_of(const char *shape)
{
	static const char *const shared[] = { "STS", "STSM", "LDS", "LDSM", "ATOMS", NULL };
	static const char *const loads[] = { "LD", "LDG", "LDL", "ATOM", "ATOMG", NULL };
	if (starts_with(shape, "SU"))
		return QUEUE_SURFACE;
	if (shape_is_one_of(shape, shared))
		return QUEUE_SHARED;
	return reads_in_turn(shape) || shape_is_one_of(shape, loads) ? QUEUE_GLOBAL : QUEUE_NONE;
}

static void end_claims(struct claim *claims, word_t waits, bool all)
{
	for (struct claim *claim = claims; claim < claims + UNIFORM_BASE; claim++)
		if (all || claim->waits & waits)
			*claim = (struct claim){ QUEUE_NONE };
}

static struct overwrite find_claim(const struct claim *claims, struct register_run written)
{
	for (int i = written.first; i < MIN(written.first + written.count, UNIFORM_BASE); i++)
		if (claims[i].queue)
			return (struct overwrite){ true, i, claims[i].store };
	return (struct overwrite){ false };
}

static void add_claims(struct claim *claims, const struct usage *usage, struct claim claim)
{
	for (const struct register_run *run = usage->read; run < usage->read + usage->read_count;
	     run++)
		for (int i = run->first; i < MIN(run->first + run->count, UNIFORM_BASE); i++)
			claims[i] = claim;
}

struct overwrite *overwrites_find(const struct listing *listing)
{
	struct overwrite *overwrites = xcalloc(listing->count, sizeof *overwrites);
	struct claim claims[UNIFORM_BASE] = { 0 };
	for (size_t i = 0; i < listing->count; i++) {
		const struct line *line = &listing->lines[i];
		const char *shape = line->instruction.shape;
		struct usage usage = usage_of(&line->instruction);
		enum queue queue = queue_of(shape);
		end_claims(claims, line->word, !flow_falls_through(line));
		struct overwrite overwrite = find_claim(claims, usage.written);
		/* A load has its result only after the stores before it in its queue. */
		if (overwrite.is_early && claims[overwrite.number].queue != queue)
			overwrites[i] = overwrite;
		if (reads_in_turn(shape))
			add_claims(claims, &usage, (struct claim){ queue, i });
		for (int n = 0; queue && n < UNIFORM_BASE; n++)
			if (claims[n].queue == queue)
				claims[n].waits |= timing_waits_for(line->word);
	}
	return overwrites;
}
