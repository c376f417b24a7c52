#include "prober/line_sites.h"

#include <inttypes.h>

#include "cubin/encode.h"
#include "editor/usage.h"

/* What an instruction does for its line, from the least informative to the most. */
enum role {
	ROLE_SETUP,   /* constants and uniform values, which compilers hoist */
	ROLE_CONTROL, /* branches, barriers and the stack frame */
	ROLE_COPY,
	ROLE_COMPUTE,
	ROLE_STORE,
};

struct site_choice {
	uint64_t offset;
	const struct instruction *instruction;
	enum role role;
	size_t block; /* the first line of its basic block */
	bool in_loop;
};

static bool is_store(const char *shape)
{
	static const char *const stores[] = { "ST",    "STG",	 "STS",	   "STSM",
					      "STAS",  "SUST",	 "RED",	   "REDG",
					      "ATOM",  "ATOMG",	 "ATOMS",  "SUATOM",
					      "SURED", "LDGSTS", "UBLKCP", "UTMASTG" };
	for (size_t i = 0; i < ARRAY_SIZE(stores); i++)
		if (shape_is(shape, stores[i]))
			return true;
	return false;
}

static bool has_result(const struct instruction *instruction)
{
	struct register_run written = usage_of(instruction).written;
	const char *shape = instruction->shape;
	if (is_store(shape) || (written.count && written.first == STACK_POINTER))
		return false;
	return written.count || strstr(shape, "SETP") || strstr(shape, "LOP3");
}

static enum role role_of(const struct instruction *instruction)
{
	const char *shape = instruction->shape;
	struct usage usage = usage_of(instruction);
	if (is_store(shape))
		return ROLE_STORE;
	/*
	 * Library functions keep temporaries in local memory too. Spills are addressed through R1.
	 */
	if (shape_is(shape, "STL"))
		return usage.read->first == STACK_POINTER ? ROLE_CONTROL : ROLE_COMPUTE;
	if (!has_result(instruction))
		return ROLE_CONTROL;
	bool from_memory = shape_is(shape, "LDS") || shape_is(shape, "LDG");
	if (!from_memory && usage_reads(&usage, (struct register_run){ 0, UNIFORM_BASE }) < 0)
		return ROLE_SETUP;
	return shape_is(shape, "MOV") || shape_has_modifier(shape, "MOV") ? ROLE_COPY
									  : ROLE_COMPUTE;
}

/*
 * Looks for a conditional backward branch. Rare paths at a function's end branch back
 * unconditionally.
 */
static bool is_in_loop(const struct listing *listing, size_t index)
{
	for (const struct line *line = listing->lines + index;
	     line < listing->lines + listing->count; line++) {
		const struct line *target = listing_target(listing, line);
		if (target && target <= listing->lines + index &&
		    shape_is(line->instruction.shape, "BRA") &&
		    (line->instruction.guard.kind || line->instruction.value_count > 1))
			return true;
	}
	return false;
}

static struct site_choice describe(const struct listing *listing, bool is_kernel, uint64_t offset)
{
	size_t line = offset / INSTRUCTION_SIZE, block = line;
	const struct instruction *instruction = &listing->lines[line].instruction;
	while (!listing_starts_block(listing, block))
		block--;
	/* The line of a kernel's name stands for its entry. */
	bool entry = !line && is_kernel;
	return (struct site_choice){ offset, instruction, entry ? ROLE_COPY : role_of(instruction),
				     block, is_in_loop(listing, line) };
}

/* Prefers an unrolled loop's main body to its remainder loop, which may run no iterations. */
static const struct site_choice *in_main_loop(const struct site_choice *choices, size_t count,
					      const struct site_choice *last)
{
	const struct site_choice *best = last;
	size_t most = 0, copies = 0, total = 0, block = SIZE_MAX;
	for (const struct site_choice *choice = choices; choice < choices + count; choice++) {
		if (!choice->in_loop || choice->role != last->role ||
		    strcmp(choice->instruction->shape, last->instruction->shape) != 0)
			continue;
		copies = choice->block == block ? copies + 1 : 1;
		block = choice->block;
		total++;
		if (copies > most) {
			best = choice;
			most = copies;
		}
	}
	return total > 1 ? best : last;
}

static char *list_other_blocks(const struct site_choice *choices, size_t count,
			       const struct site_choice *best)
{
	char *list = NULL;
	size_t listed = SIZE_MAX;
	for (const struct site_choice *choice = choices; choice < choices + count; choice++) {
		if (choice->block == best->block || choice->block == listed ||
		    choice->role < MIN(best->role, ROLE_COMPUTE))
			continue;
		append_text(&list, "%s+0x%" PRIx64, list ? ", " : "", choice->offset);
		listed = choice->block;
	}
	return list;
}

struct error *line_sites_rank(struct line_code *code, const struct stage *stage, char **others)
{
	/* Lines describe the code as loaded, in which no probe's jump hides an instruction. */
	const struct revision *revision = &stage->revision;
	CLEANUP(listing_free) struct listing loaded = { 0 };
	TRY(listing_remake(revision->arch, revision->loaded.data, revision->loaded.size,
			   &revision->old.listing, &loaded));
	size_t count = code->count;
	autofree struct site_choice *choices = xcalloc(count, sizeof *choices);
	const struct site_choice *best = choices;
	for (size_t i = 0; i < count; i++) {
		choices[i] = describe(&loaded, revision->elf.is_kernel, code->offsets[i]);
		if (choices[i].role >= best->role)
			best = &choices[i];
	}
	best = in_main_loop(choices, count, best);
	code->offsets[0] = best->offset;
	code->count = 1;
	int least = best->role >= ROLE_COMPUTE ? ROLE_COMPUTE : ROLE_SETUP;
	for (int role = (int)best->role; role >= least; role--)
		for (size_t i = count; i--;)
			if (&choices[i] != best && choices[i].block == best->block &&
			    (int)choices[i].role == role)
				code->offsets[code->count++] = choices[i].offset;
	*others = list_other_blocks(choices, count, best);
	return NULL;
}

bool line_site_is_after(const struct stage *stage, uint64_t offset)
{
	const struct linear_listing *linear = &stage->revision.old;
	size_t line = slot_map_first(&linear->slot_map, offset / INSTRUCTION_SIZE);
	return line && line < linear->listing.count &&
	       has_result(&linear->listing.lines[line].instruction);
}
