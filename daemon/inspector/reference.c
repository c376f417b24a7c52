#include "inspector/reference.h"

#include <inttypes.h>

#include "engine/names.h"
#include "inspector/variables.h"
#include "linker/needs.h"

enum { MOST_SHOWN = 256, ATTEMPTS = 20 };

/* A filter on threads. A member that is NULL or 0 matches any thread. */
struct choice {
	struct entries entries;
	const struct triple *block, *thread;
};

void reference_free(struct reference *reference)
{
	free(reference->old);
	free(reference->written);
}

struct triple thread_of_lane(const struct warp_state *warp, uint32_t lane)
{
	uint32_t width = MAX(warp->launch.threads.x, 1), height = MAX(warp->launch.threads.y, 1);
	struct triple first = warp->first_thread;
	uint32_t index = (first.z * height + first.y) * width + first.x + lane;
	return (struct triple){ index % width, index / width % height, index / width / height };
}

static struct error *parse_triple(const char *text, struct triple *storage,
				  const struct triple **ret)
{
	autofree char *copy = xstrdup(text ? text : "");
	uint64_t numbers[3] = { 0 };
	char *rest = trim(copy);
	if (!text)
		return NULL;
	if (*rest == '(' && rest[strlen(rest) - 1] == ')') {
		rest[strlen(rest) - 1] = 0;
		rest++;
	}
	for (size_t i = 0; rest; i++)
		if (i == ARRAY_SIZE(numbers) ||
		    !number_parse(trim(strsep(&rest, ",")), &numbers[i]) || numbers[i] > UINT32_MAX)
			return error_new(ERR_INVALID_PARAMS,
					 "'%s' is no index; write it as 3, or as 3,1,0", text);
	*storage =
		(struct triple){ (uint32_t)numbers[0], (uint32_t)numbers[1], (uint32_t)numbers[2] };
	*ret = storage;
	return NULL;
}

static int compare_triples(struct triple a, struct triple b)
{
	return a.z != b.z   ? (a.z > b.z) - (a.z < b.z)
	       : a.y != b.y ? (a.y > b.y) - (a.y < b.y)
			    : (a.x > b.x) - (a.x < b.x);
}

static void offer(struct reference *reference, const struct choice *choice,
		  const struct warp_state *warp)
{
	struct access *access = &reference->access;
	for (uint32_t lane = 0; lane < WARP_SIZE; lane++) {
		struct triple thread = thread_of_lane(warp, lane);
		int order = compare_triples(warp->block, access->warp.block);
		if (!(warp->lanes >> lane & 1) ||
		    (choice->thread && compare_triples(thread, *choice->thread)) ||
		    (access->warp.lanes &&
		     (order ? order : compare_triples(thread, reference->thread)) > 0))
			continue;
		access->warp = *warp;
		access->lane = lane;
		reference->thread = thread;
	}
}

/* Chooses the lowest thread of the lowest block, of those that match. */
static struct error *choose_thread(struct live *live, const struct choice *choice,
				   struct reference *reference)
{
	autofree struct warp_state *warps = NULL;
	const struct launch_info *launch = NULL;
	size_t count;
	TRY(look_at_warps(live, &warps, &count));
	reference->access.warp = (struct warp_state){ 0 };
	for (const struct warp_state *warp = warps; warp < warps + count; warp++) {
		if (!entries_have(choice->entries, warp->launch.entry))
			continue;
		if (launch &&
		    (launch->grid != warp->launch.grid || launch->device != warp->launch.device))
			return error_new(ERR_AMBIGUOUS,
					 choice->entries.old
						 ? "several launches of that kernel are running; "
						   "use a probe, which sees them all"
						 : "several kernels are running; name one with "
						   "--kernel (cudaliv warps lists them)");
		launch = &warp->launch;
		if (!choice->block || !compare_triples(warp->block, *choice->block))
			offer(reference, choice, warp);
	}
	if (reference->access.warp.lanes)
		return NULL;
	return error_new(ERR_NOT_RUNNING,
			 "%s on the GPU just now; cudaliv warps shows what is, and a probe reaches "
			 "kernels that end quickly",
			 launch		       ? "that block or thread is not"
			 : choice->entries.old ? "that kernel is not"
					       : "no kernel is");
}

static struct error *set_length(struct reference *reference, const struct wording *wording,
				uint64_t capacity)
{
	uint32_t size = reference->type->size;
	reference->count = wording->values ? (uint32_t)wording->values->count : wording->count;
	if (!reference->count)
		reference->count = capacity == UINT64_MAX
					   ? 1
					   : (uint32_t)MAX(MIN(capacity / size, MOST_SHOWN), 1);
	reference->access.size = reference->count * size;
	if (reference->access.size > capacity)
		return error_new(ERR_OUT_OF_RANGE,
				 "%u bytes reach beyond the end of the variable, which has %" PRIu64
				 " from there; give fewer values, or a lower index",
				 reference->access.size, capacity);
	reference->old = xcalloc(reference->access.size + sizeof(uint32_t), 1);
	if (!wording->values)
		return NULL;
	reference->written = xcalloc(reference->access.size, 1);
	reference->access.write = true;
	for (size_t i = 0; i < reference->count; i++) {
		uint64_t bits;
		TRY(datatype_parse(reference->type, wording->values->items[i], &bits));
		if (reference->access.space == SPACE_PREDICATE && bits > 1)
			return error_new(ERR_INVALID_PARAMS,
					 "a predicate is 0 or 1; give one of those");
		memcpy(reference->written + i * size, &bits, size);
	}
	return NULL;
}

static struct error *transfer(struct live *live, struct reference *reference)
{
	if (reference->written)
		memcpy(reference->old, reference->written, reference->access.size);
	return look_at_memory(live, &reference->access, reference->old);
}

/*
 * Whether the range touches cudalive's arenas. A replacement's variables lie there, but do not
 * count.
 */
static bool is_ours(const struct patch_list *patches, uint64_t address, uint64_t size)
{
	for (size_t i = 0; i < patches->count; i++) {
		const struct binding *own = patch_binding(&patches->items[i]);
		for (size_t v = 0; own && v < own->variable_count; v++)
			if (address >= own->variables[v].address &&
			    address + size <= own->variables[v].address + own->variables[v].size)
				return false;
	}
	return patch_list_arena(patches, address) || patch_list_arena(patches, address + size - 1);
}

static struct error *visit_global(struct program *program, struct live *live,
				  const struct wording *wording, char *name,
				  struct reference *reference)
{
	struct span span = { 0, UINT64_MAX };
	uint64_t offset = 0, index = 0;
	TRY(cut_index(name, &index));
	char *plus = strrchr(name, '+');
	if (plus && !number_parse(trim(plus + 1), &offset))
		return error_new(ERR_INVALID_PARAMS,
				 "'%s' is not an offset; write it as in table+0x40", plus + 1);
	if (plus)
		*plus = 0;
	bool named = !number_parse(trim(name), &span.start);
	if (!*name || wording->kernel || wording->block || wording->thread)
		return error_new(ERR_INVALID_PARAMS,
				 "give a variable or an address; --kernel, --block and --thread go "
				 "with shared memory and registers");
	if (named)
		TRY(variable_find(program, name, &span));
	uint64_t size = span.end - span.start;
	if (!reference->type)
		reference->type =
			datatype_of(KIND_UNSIGNED, named && size % 4 ? 1 + (size == 2) : 4);
	if (offset > UINT32_MAX * UINT64_C(256) || index > UINT32_MAX * UINT64_C(32))
		return error_new(ERR_OUT_OF_RANGE,
				 "no GPU has that much memory; give a lower index or offset");
	offset += index * reference->type->size;
	uint64_t capacity = size - MIN(offset, size);
	bool part = strchr(wording->what, '[') && !wording->count;
	TRY(set_length(reference, wording,
		       !named			  ? UINT64_MAX
		       : part && !wording->values ? MIN(capacity, reference->type->size)
						  : capacity));
	reference->access.address = reference->address = span.start + offset;
	if (reference->written &&
	    is_ours(&program->patches, reference->address, reference->access.size))
		return error_new(ERR_UNSAFE, "that memory holds cudalive's patches; change them "
					     "with cudaliv write or revert");
	return transfer(live, reference);
}

static struct error *visit_chosen(struct program *program, struct live *live,
				  const struct choice *choice, struct reference *reference)
{
	struct access *access = &reference->access;
	TRY(choose_thread(live, choice, reference));
	reference->kernel = catalog_at(&program->catalog, access->warp.launch.entry);
	const struct patch *patch = patch_list_at(&program->patches, access->warp.pc);
	if (!reference->kernel)
		return error_new(
			ERR_NOT_RUNNING,
			"the running kernel is the driver's own; name yours with --kernel");
	if (access->space != SPACE_SHARED && patch && patch->probe &&
	    !catalog_at(&program->catalog, access->warp.pc))
		return error_new(ERR_BUSY,
				 "the thread is always inside patch %u, a probe that borrows its "
				 "registers; revert that",
				 patch->id);
	access->address =
		reference->address +
		(access->space == SPACE_SHARED ? shared_start(reference->kernel->module->arch) : 0);
	return transfer(live, reference);
}

static struct error *visit_thread(struct program *program, struct live *live,
				  const struct wording *wording, const struct term *term,
				  struct reference *reference)
{
	struct access *access = &reference->access;
	struct choice choice = { 0 };
	struct triple block, thread;
	struct location at;
	reference->type = reference->type ? reference->type : datatype_of(KIND_UNSIGNED, 4);
	access->space = term->space;
	reference->address = term->number;
	TRY(term_check_type(term, reference->type));
	TRY(set_length(reference, wording, UINT64_MAX));
	if (access->space != SPACE_SHARED && access->size % sizeof(uint32_t) && access->write)
		return error_new(ERR_INVALID_PARAMS,
				 "a register is written whole; give values for all 32 bits");
	if (access->space != SPACE_SHARED)
		access->size += -access->size % sizeof(uint32_t);
	TRY(parse_triple(wording->block, &block, &choice.block));
	TRY(parse_triple(wording->thread, &thread, &choice.thread));
	if (wording->kernel) {
		TRY(location_find(&program->catalog, wording->kernel, &at));
		choice.entries = catalog_entries(&program->catalog, at.function);
	}
	struct error *err = visit_chosen(program, live, &choice, reference);
	for (int attempt = 1; err && err->code == ERR_BUSY && attempt < ATTEMPTS; attempt++) {
		free(err);
		err = visit_chosen(program, live, &choice, reference);
	}
	return err;
}

struct error *reference_visit(struct program *program, struct live *live,
			      const struct wording *wording, struct reference *ret)
{
	CLEANUP(term_free) struct term term = { 0 };
	*ret = (struct reference){ 0 };
	TRY(term_parse(wording->what, &term));
	ret->type = term.type;
	if (wording->type)
		TRY(datatype_find(wording->type, &ret->type));
	if (term.type && term.type != ret->type)
		return error_new(ERR_INVALID_PARAMS, "two types are given; give one");
	return term.kind == TERM_PLACE ? visit_thread(program, live, wording, &term, ret)
				       : visit_global(program, live, wording, term.name, ret);
}
