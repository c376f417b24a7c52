#include "inspector/census.h"

#include "cubin/encode.h"
#include "editor/listing.h"
#include "editor/positions.h"

/* Code in which warps were seen, and the cubin that tells of its source. */
struct sighting {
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

static int compare_crowds(const void *one, const void *other)
{
	const struct crowd *a = one, *b = other;
	int result = compare_launches(&a->first.launch, &b->first.launch);
	result = result ? result : order(b->warps, a->warps);
	return result ? result : order(a->first.pc, b->first.pc);
}

static void gather(struct census *census, struct entries entries)
{
	autofree struct warp_state *sorted =
		xmemdup(census->warps, census->warp_count * sizeof *sorted);
	struct crowd *crowd = NULL;
	qsort(sorted, census->warp_count, sizeof *sorted, compare_warps);
	for (const struct warp_state *warp = sorted; warp < sorted + census->warp_count; warp++) {
		if (!entries_have(entries, warp->launch.entry))
			continue;
		if (!crowd || crowd->first.pc != warp->pc ||
		    !same_launch(&crowd->first.launch, &warp->launch))
			(crowd = APPEND(census->crowds, census->count))->first = *warp;
		crowd->warps++;
		crowd->threads += (uint32_t)__builtin_popcount(warp->lanes);
		crowd->faulted |= warp->faulted;
	}
	if (census->count)
		qsort(census->crowds, census->count, sizeof *census->crowds, compare_crowds);
}

static struct sighting *find_sighting(const struct census *census, uint64_t address)
{
	for (size_t i = 0; i < census->sighting_count; i++)
		if (address - census->sightings[i].start < census->sightings[i].size)
			return &census->sightings[i];
	return NULL;
}

static struct error *sight_function(struct census *census, struct program *program,
				    struct function *function)
{
	if (find_sighting(census, function->elf.address))
		return NULL;
	struct sighting *sighting = APPEND(census->sightings, census->sighting_count);
	*sighting = (struct sighting){ function->elf.address, function->elf.size,
				       xstrdup(function->elf.name) };
	TRY(program_read(program, function, CODE_RESIDENT, &sighting->code));
	return program_copy_image(program, function->module, &sighting->image);
}

/* A whole kernel's or function's new code lies first in its room. */
static void sight_replacement(struct census *census, const struct replacement *replacement,
			      uint64_t address)
{
	CLEANUP(cubin_free) struct cubin cubin = { 0 };
	autofree struct error *err = cubin_parse(&replacement->cubin, &cubin);
	const struct cubin_function *new = err ? NULL : cubin_find(&cubin, replacement->from);
	if (new && !find_sighting(census, address))
		*APPEND(census->sightings, census->sighting_count) =
			(struct sighting){ address, new->size, xstrdup(new->name),
					   bytes_copy(replacement->cubin.data,
						      replacement->cubin.size) };
}

/* Of a probe with many jumps, the one whose code has that address. */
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

static struct error *locate(struct census *census, struct program *program, struct live *live,
			    struct crowd *crowd)
{
	uint64_t pc = crowd->first.pc;
	const struct patch *patch = patch_list_at(&program->patches, pc);
	crowd->function = catalog_at(&program->catalog, pc);
	if (!patch && crowd->function)
		patch = patch_list_redirecting(&program->patches, crowd->function);
	crowd->patch = patch ? patch->id : 0;
	if (crowd->function) {
		crowd->offset = pc - crowd->function->elf.address;
		TRY(sight_function(census, program, crowd->function));
		memcpy(crowd->word,
		       find_sighting(census, pc)->code +
			       crowd->offset / INSTRUCTION_SIZE * INSTRUCTION_SIZE,
		       sizeof crowd->word);
		return NULL;
	}
	const struct range *range = patch ? range_leading_to(program, patch, pc) : NULL;
	if (!range || !(crowd->function = catalog_at(&program->catalog, range->site.address)))
		return NULL;
	crowd->offset = range->offset;
	TRY(look_at_memory(live, &(struct access){ SPACE_GLOBAL, pc, sizeof crowd->word },
			   crowd->word));
	if (patch->replacement)
		sight_replacement(census, patch->replacement, patch_room(patch).start);
	return patch->probe ? sight_function(census, program, crowd->function) : NULL;
}

struct error *census_take(struct program *program, struct live *live, struct function *kernel,
			  struct census *ret)
{
	*ret = (struct census){ 0 };
	TRY(look_at_warps(live, &ret->warps, &ret->warp_count));
	gather(ret, kernel ? catalog_entries(&program->catalog, kernel) : (struct entries){ 0 });
	for (size_t i = 0; i < ret->count; i++)
		TRY(locate(ret, program, live, &ret->crowds[i]));
	return NULL;
}

struct error *census_of_warp(struct program *program, struct live *live,
			     const struct warp_state *warp, struct census *ret)
{
	*ret = (struct census){ 0 };
	APPEND(ret->crowds, ret->count)->first = *warp;
	return locate(ret, program, live, ret->crowds);
}

/* A branch's target becomes an offset in the function, or else an address. */
static char *text_of(const struct crowd *crowd, const struct line *line, uint64_t listed_at)
{
	if (!line->target)
		return line->text ? xstrdup(line->text) : NULL;
	uint64_t target = (uint64_t)line->target->integer - listed_at + crowd->first.pc;
	if (target - crowd->function->elf.address < crowd->function->elf.size)
		target -= crowd->function->elf.address;
	return line_text_aimed_at(line, target);
}

static struct error *disassemble(struct census *census, uint32_t arch)
{
	CLEANUP(listing_free) struct listing listing = { 0 };
	autofree uint8_t *code = xcalloc(census->count, INSTRUCTION_SIZE);
	autofree struct crowd **chosen = xcalloc(census->count, sizeof(struct crowd *));
	size_t count = 0;
	for (struct crowd *crowd = census->crowds; crowd < census->crowds + census->count;
	     crowd++) {
		if (crowd->function && crowd->function->module->arch == arch) {
			memcpy(code + count * INSTRUCTION_SIZE, crowd->word, INSTRUCTION_SIZE);
			chosen[count++] = crowd;
		}
	}
	TRY(listing_make(arch, code, count * INSTRUCTION_SIZE, &listing));
	for (size_t i = 0; i < count; i++) {
		char *text = text_of(chosen[i], &listing.lines[i], i * INSTRUCTION_SIZE);
		chosen[i]->text = text ? text : xstrdup("(illegal)");
	}
	return NULL;
}

static struct error *find_sources(struct census *census, const struct sighting *sighting)
{
	CLEANUP(positions_free) struct positions positions = { 0 };
	TRY(positions_read(&sighting->image, (const char *[]){ sighting->name }, 1, &positions));
	for (struct crowd *crowd = census->crowds; crowd < census->crowds + census->count;
	     crowd++) {
		uint64_t at = crowd->first.pc;
		if (crowd->function && !find_sighting(census, at))
			at = crowd->function->elf.address + crowd->offset;
		size_t instruction = (at - sighting->start) / INSTRUCTION_SIZE;
		const char *place = positions_own(&positions, instruction),
			   *caller = positions_caller(&positions, instruction);
		if (place && !crowd->source) {
			crowd->source = xstrdup(place);
			words_add_all(&crowd->chain, &positions.chains[instruction]);
			crowd->caller = caller ? xstrdup(caller) : NULL;
		}
	}
	return NULL;
}

struct error *census_explain(struct census *census)
{
	for (const struct crowd *crowd = census->crowds; crowd < census->crowds + census->count;
	     crowd++)
		if (crowd->function && !crowd->text)
			TRY(disassemble(census, crowd->function->module->arch));
	for (size_t i = 0; i < census->sighting_count; i++)
		TRY(find_sources(census, &census->sightings[i]));
	return NULL;
}

void census_free(struct census *census)
{
	for (size_t i = 0; i < census->count; i++) {
		free(census->crowds[i].text);
		free(census->crowds[i].source);
		free(census->crowds[i].caller);
		words_free(&census->crowds[i].chain);
	}
	for (size_t i = 0; i < census->sighting_count; i++) {
		free(census->sightings[i].name);
		free(census->sightings[i].code);
		bytes_free(&census->sightings[i].image);
	}
	free(census->crowds);
	free(census->warps);
	free(census->sightings);
}

uint32_t census_warps_of(const struct census *census, const struct launch_info *launch)
{
	const struct warp_state *last = NULL;
	uint32_t count = 0;
	for (const struct warp_state *warp = census->warps;
	     warp < census->warps + census->warp_count; warp++) {
		if (!same_launch(&warp->launch, launch))
			continue;
		count += !last || last->sm != warp->sm || last->slot != warp->slot;
		last = warp;
	}
	return count;
}
