#include "editor/flow.h"

#include "editor/aim.h"

static bool is_jump_table(const char *shape)
{
	return starts_with(shape, "BRX") || starts_with(shape, "JMX");
}

bool flow_falls_through(const struct line *line)
{
	const char *shape = line->instruction.shape;
	bool branches = shape_is(shape, "BRA");
	/* In BRA.DIV, a uniform register is the condition. */
	if (line->diverts || line->instruction.guard.kind ||
	    strpbrk(shape_operands(shape), branches ? "pqu" : "pq"))
		return true;
	return !(branches || is_jump_table(shape) || shape_is(shape, "EXIT") ||
		 shape_is(shape, "RET") || shape_has_modifier(shape, "TRAP"));
}

const struct line *flow_destination(const struct listing *listing, const struct line *line)
{
	const char *shape = line->instruction.shape;
	bool only_names_it = shape_is(shape, "BSSY") || shape_is(shape, "LEPC") ||
			     shape_is(shape, "RET") || flow_is_indirect(line);
	return only_names_it ? NULL : listing_target(listing, line);
}

bool flow_is_indirect(const struct line *line)
{
	const char *shape = line->instruction.shape;
	return is_jump_table(shape) ||
	       (shape_is(shape, "CALL") && counts_from_start(&line->instruction));
}

size_t flow_padding(const struct listing *listing)
{
	size_t start = listing->count;
	while (start && shape_is(listing->lines[start - 1].instruction.shape, "NOP"))
		start--;
	return start;
}

size_t flow_end(const struct listing *listing)
{
	size_t padding = flow_padding(listing);
	const struct line *last = padding ? &listing->lines[padding - 1] : NULL;
	return padding -
	       (last && flow_destination(listing, last) == last && !flow_falls_through(last));
}

struct search {
	bool *reached;
	size_t *pending, count;
};

static void visit(struct search *search, size_t line)
{
	if (!search->reached[line])
		search->pending[search->count++] = line;
	search->reached[line] = true;
}

void flow_spread(const struct listing *listing, bool *reached)
{
	autofree size_t *pending = xcalloc(listing->count + 1, sizeof *pending);
	struct search search = { reached, pending };
	size_t unreached_code = flow_end(listing);
	for (size_t i = 0; i < listing->count; i++)
		if (reached[i])
			pending[search.count++] = i;
	while (search.count) {
		size_t at = pending[--search.count];
		if (at == listing->count)
			continue;
		const struct line *line = &listing->lines[at],
				  *destination = flow_destination(listing, line);
		if (destination)
			visit(&search, (size_t)(destination - listing->lines));
		if (flow_falls_through(line))
			visit(&search, at + 1);
		while (unreached_code && flow_is_indirect(line))
			visit(&search, --unreached_code);
	}
}

bool *flow_reach(const struct listing *listing)
{
	bool *reached = xcalloc(listing->count + 1, sizeof *reached);
	*reached = true;
	flow_spread(listing, reached);
	return reached;
}

bool flow_overruns(const struct listing *listing)
{
	autofree bool *reached = flow_reach(listing);
	size_t end = flow_end(listing);
	return memchr(reached + end, true, listing->count + 1 - end);
}
