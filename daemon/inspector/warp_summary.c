#include "inspector/warp_summary.h"

#include "cubin/encode.h"
#include "editor/listing.h"
#include "editor/positions.h"

/* Code in which warps were seen, and the cubin that tells of its source. */
struct code_region {
	uint64_t start, size;
	char *name;
	struct bytes image;
	uint8_t *code; /* NULL for a replacement */
};

bool same_launch(const struct launch_info *one, const struct launch_info *other)
{
	return one->grid == other->grid && one->device == other->device;
}

static int order(uint64_t a, uint64_t b)
{
	return (a > b) - (a < b);
}

static int compare_launches(const struct launch_info *a, const struct launch_info *b)
{
	return a->device != b->device ? order(a->device, b->device) : order(a->grid, b->grid);
}

static int compare_warps(const void *one, const void *other)
{
	const struct warp_state *a = one, *b = other;
	const uint64_t keys[][2] = { { a->pc, b->pc },
				     { a->block.z, b->block.z },
				     { a->block.y, b->block.y },
				     { a->block.x, b->block.x },
				     { a->first_thread.z, b->first_thread.z },
				     { a->first_thread.y, b->first_thread.y },
				     { a->first_thread.x, b->first_thread.x } };
	int result = compare_launches(&a->launch, &b->launch);
	for (size_t i = 0; !result && i < ARRAY_SIZE(keys); i++)
		result = order(keys[i][0], keys[i][1]);
	return result;
}

static int compare_warp_groups(const void *one, const void *other)
{
	const struct warp_group *a = one, *b = other;
	int result = compare_launches(&a->first.launch, &b->first.launch);
	result = result ? result : order(b->warps, a->warps);
	return result ? result : order(a->first.pc, b->first.pc);
}

static void gather(struct warp_summary *summary, struct entries entries)
{
	autofree struct warp_state *sorted =
		xmemdup(summary->warps, summary->warp_count * sizeof *sorted);
	struct warp_group *group = NULL;
	qsort(sorted, summary->warp_count, sizeof *sorted, compare_warps);
	for (const struct warp_state *warp = sorted; warp < sorted + summary->warp_count; warp++) {
		if (!entries_have(entries, warp->launch.entry))
			continue;
		if (!group || group->first.pc != warp->pc ||
		    !same_launch(&group->first.launch, &warp->launch))
			(group = APPEND(summary->groups, summary->count))->first = *warp;
		group->warps++;
		group->threads += (uint32_t)__builtin_popcount(warp->lanes);
		group->faulted |= warp->faulted;
	}
	if (summary->count)
		qsort(summary->groups, summary->count, sizeof *summary->groups,
		      compare_warp_groups);
}

static struct code_region *find_code_region(const struct warp_summary *summary, uint64_t address)
{
	for (size_t i = 0; i < summary->region_count; i++)
		if (address - summary->regions[i].start < summary->regions[i].size)
			return &summary->regions[i];
	return NULL;
}

static struct error *sight_function(struct warp_summary *summary, struct program *program,
				    struct function *function)
{
	if (find_code_region(summary, function->elf.address))
		return NULL;
	struct code_region *region = APPEND(summary->regions, summary->region_count);
	*region = (struct code_region){ function->elf.address, function->elf.size,
					xstrdup(function->elf.name) };
	TRY(program_read(program, function, CODE_RESIDENT, &region->code));
	return program_copy_image(program, function->module, &region->image);
}

/* A whole kernel's or function's new code lies first in its allocation. */
static void sight_replacement(struct warp_summary *summary, const struct replacement *replacement,
			      uint64_t address)
{
	CLEANUP(cubin_free) struct cubin cubin = { 0 };
	autofree struct error *err = cubin_parse(&replacement->cubin, &cubin);
	const struct cubin_function *new = err ? NULL : cubin_find(&cubin, replacement->from);
	if (new && !find_code_region(summary, address))
		*APPEND(summary->regions, summary->region_count) =
			(struct code_region){ address, new->size, xstrdup(new->name),
					      bytes_copy(replacement->cubin.data,
							 replacement->cubin.size) };
}

/*
 * Returns the patch's range. For a probe with many jumps, that is the jump whose code contains
 * `pc`.
 */
static const struct range *range_leading_to(const struct program *program,
					    const struct patch *patch, uint64_t pc)
{
	const struct range *best = patch_first_range(patch);
	uint64_t nearest = 0;
	for (struct range *range = NULL; patch->probe && patch_next_range(patch, &range);) {
		const struct function *function =
			catalog_at(&program->catalog, range->site.address);
		uint64_t code = function && !range->gone
					? (uint64_t)word_target(function->module->arch,
								word_load(range->after))
					: 0;
		if (code <= pc && code > nearest) {
			nearest = code;
			best = range;
		}
	}
	return best;
}

static struct error *locate(struct warp_summary *summary, struct program *program,
			    struct live *live, struct warp_group *group)
{
	uint64_t pc = group->first.pc;
	const struct patch *patch = patch_list_at(&program->patches, pc);
	group->function = catalog_at(&program->catalog, pc);
	if (!patch && group->function)
		patch = patch_list_redirecting(&program->patches, group->function);
	group->patch = patch ? patch->id : 0;
	if (group->function) {
		group->offset = pc - group->function->elf.address;
		TRY(sight_function(summary, program, group->function));
		memcpy(group->word,
		       find_code_region(summary, pc)->code +
			       group->offset / INSTRUCTION_SIZE * INSTRUCTION_SIZE,
		       sizeof group->word);
		return NULL;
	}
	const struct range *range = patch ? range_leading_to(program, patch, pc) : NULL;
	if (!range || !(group->function = catalog_at(&program->catalog, range->site.address)))
		return NULL;
	group->offset = range->offset;
	TRY(look_at_memory(live, &(struct access){ SPACE_GLOBAL, pc, sizeof group->word },
			   group->word));
	if (patch->replacement)
		sight_replacement(summary, patch->replacement, patch_allocation(patch).start);
	return patch->probe ? sight_function(summary, program, group->function) : NULL;
}

struct error *warp_summary_take(struct program *program, struct live *live, struct function *kernel,
				struct warp_summary *ret)
{
	*ret = (struct warp_summary){ 0 };
	TRY(look_at_warps(live, &ret->warps, &ret->warp_count));
	gather(ret, kernel ? catalog_entries(&program->catalog, kernel) : (struct entries){ 0 });
	for (size_t i = 0; i < ret->count; i++)
		TRY(locate(ret, program, live, &ret->groups[i]));
	return NULL;
}

struct error *warp_summary_of_warp(struct program *program, struct live *live,
				   const struct warp_state *warp, struct warp_summary *ret)
{
	*ret = (struct warp_summary){ 0 };
	APPEND(ret->groups, ret->count)->first = *warp;
	return locate(ret, program, live, ret->groups);
}

/* A branch's target becomes an offset in the function, or else an address. */
static char *text_of(const struct warp_group *group, const struct line *line, uint64_t listed_at)
{
	if (!line->target)
		return line->text ? xstrdup(line->text) : NULL;
	uint64_t target = (uint64_t)line->target->integer - listed_at + group->first.pc;
	if (target - group->function->elf.address < group->function->elf.size)
		target -= group->function->elf.address;
	return line_text_aimed_at(line, target);
}

static struct error *disassemble(struct warp_summary *summary, uint32_t arch)
{
	CLEANUP(listing_free) struct listing listing = { 0 };
	autofree uint8_t *code = xcalloc(summary->count, INSTRUCTION_SIZE);
	autofree struct warp_group **chosen = xcalloc(summary->count, sizeof(struct warp_group *));
	size_t count = 0;
	for (struct warp_group *group = summary->groups; group < summary->groups + summary->count;
	     group++) {
		if (group->function && group->function->module->arch == arch) {
			memcpy(code + count * INSTRUCTION_SIZE, group->word, INSTRUCTION_SIZE);
			chosen[count++] = group;
		}
	}
	TRY(listing_make(arch, code, count * INSTRUCTION_SIZE, &listing));
	for (size_t i = 0; i < count; i++) {
		char *text = text_of(chosen[i], &listing.lines[i], i * INSTRUCTION_SIZE);
		chosen[i]->text = text ? text : xstrdup("(illegal)");
	}
	return NULL;
}

static struct error *find_sources(struct warp_summary *summary, const struct code_region *region)
{
	CLEANUP(positions_free) struct positions positions = { 0 };
	TRY(positions_read(&region->image, (const char *[]){ region->name }, 1, &positions));
	for (struct warp_group *group = summary->groups; group < summary->groups + summary->count;
	     group++) {
		uint64_t at = group->first.pc;
		if (group->function && !find_code_region(summary, at))
			at = group->function->elf.address + group->offset;
		size_t instruction = (at - region->start) / INSTRUCTION_SIZE;
		const char *place = positions_own(&positions, instruction),
			   *caller = positions_caller(&positions, instruction);
		if (place && !group->source) {
			group->source = xstrdup(place);
			words_add_all(&group->chain, &positions.chains[instruction]);
			group->caller = caller ? xstrdup(caller) : NULL;
		}
	}
	return NULL;
}

struct error *warp_summary_explain(struct warp_summary *summary)
{
	for (const struct warp_group *group = summary->groups;
	     group < summary->groups + summary->count; group++)
		if (group->function && !group->text)
			TRY(disassemble(summary, group->function->module->arch));
	for (size_t i = 0; i < summary->region_count; i++)
		TRY(find_sources(summary, &summary->regions[i]));
	return NULL;
}

void warp_summary_free(struct warp_summary *summary)
{
	for (size_t i = 0; i < summary->count; i++) {
		free(summary->groups[i].text);
		free(summary->groups[i].source);
		free(summary->groups[i].caller);
		words_free(&summary->groups[i].chain);
	}
	for (size_t i = 0; i < summary->region_count; i++) {
		free(summary->regions[i].name);
		free(summary->regions[i].code);
		bytes_free(&summary->regions[i].image);
	}
	free(summary->groups);
	free(summary->warps);
	free(summary->regions);
}

uint32_t warp_summary_warps_of(const struct warp_summary *summary, const struct launch_info *launch)
{
	const struct warp_state *last = NULL;
	uint32_t count = 0;
	for (const struct warp_state *warp = summary->warps;
	     warp < summary->warps + summary->warp_count; warp++) {
		if (!same_launch(&warp->launch, launch))
			continue;
		count += !last || last->sm != warp->sm || last->slot != warp->slot;
		last = warp;
	}
	return count;
}
