#include "engine/allocation.h"

/* An arena has space to spare for its margins, and for gates. */
enum { CACHE_LINE = 128, SPARE = 2 * ARENA_MARGIN + 64 * GATE_SIZE };

static int compare_spans(const void *one, const void *other)
{
	const struct span *a = one, *b = other;
	return (a->start > b->start) - (a->start < b->start);
}

static size_t list_used(const struct patch_list *patches, const struct allocation *taken,
			size_t taken_count, struct span **ret)
{
	size_t count = 0;
	for (size_t i = 0; i < taken_count; i++)
		*APPEND(*ret, count) =
			(struct span){ taken[i].address, taken[i].address + taken[i].size };
	for (size_t i = 0; i < patches->count; i++) {
		const struct patch *patch = &patches->items[i];
		const struct binding *binding = patch_binding(patch);
		/*
		 * Later probe sets go on using the first probe set's ring, even after the first
		 * set's kernels have been unloaded.
		 */
		if (!binding && patch->temporary && patch->binding_count &&
		    patch->bindings->ring.end)
			*APPEND(*ret, count) = patch->bindings->ring;
		if (!binding)
			continue;
		if (binding->allocation.end)
			*APPEND(*ret, count) = binding->allocation;
		if (binding->ring.end)
			*APPEND(*ret, count) = binding->ring;
		for (size_t v = 0; v < binding->variable_count; v++) {
			const struct variable *variable = &binding->variables[v];
			*APPEND(*ret, count) = (struct span){ variable->address,
							      variable->address + variable->size };
		}
		for (struct range *range = NULL; patch_next_range(patch, &range);) {
			const struct annex *annex = &range->annex;
			if (annex->content.size)
				*APPEND(*ret, count) =
					(struct span){ annex->address,
						       annex->address + annex->content.size };
		}
	}
	if (count)
		qsort(*ret, count, sizeof **ret, compare_spans);
	return count;
}

static bool fit(struct allocation *allocation, uint64_t from, const struct span *used, size_t count)
{
	uint64_t at = MAX(from, allocation->arena.address + ARENA_MARGIN);
	at += -at % CACHE_LINE;
	for (size_t i = 0; i < count && used[i].start < at + allocation->size; i++)
		at = MAX(at, used[i].end + -used[i].end % CACHE_LINE);
	allocation->address = at;
	return at + allocation->size + ARENA_MARGIN <=
	       allocation->arena.address + allocation->arena.size;
}

static struct error *forget_lost_arenas(struct program *program)
{
	struct patch_list *patches = &program->patches;
	TRY(program_begin(program));
	for (size_t i = patches->arena_count; i--;) {
		bool there;
		TRY(program->backend->ops->owns(program->backend, &patches->arenas[i], &there));
		if (!there)
			patches->arenas[i] = patches->arenas[--patches->arena_count];
	}
	return NULL;
}

bool allocation_search(struct program *program, uint32_t device, const struct allocation *taken,
		       size_t taken_count, struct allocation *allocation)
{
	const struct patch_list *patches = &program->patches;
	autofree struct span *used = NULL;
	size_t count = list_used(patches, taken, taken_count, &used);
	bool host = allocation->arena.host;
	for (size_t i = 0; i < patches->arena_count; i++) {
		if (patches->arenas[i].device != device || patches->arenas[i].host != host)
			continue;
		allocation->arena = patches->arenas[i];
		/*
		 * Search from the end of the last allocation first: the allocation that was freed
		 * last is the likeliest to still hold a warp.
		 */
		if (fit(allocation, program->last_allocation_end, used, count) ||
		    fit(allocation, 0, used, count)) {
			program->last_allocation_end = allocation->address + allocation->size;
			return true;
		}
	}
	return false;
}

static struct error *find(struct program *program, struct arena kind, uint64_t size,
			  const struct allocation *taken, size_t taken_count,
			  struct allocation *ret)
{
	struct patch_list *patches = &program->patches;
	TRY(forget_lost_arenas(program));
	*ret = (struct allocation){ kind, .size = size };
	while (!allocation_search(program, kind.device, taken, taken_count, ret)) {
		struct arena arena = kind;
		arena.size = size + SPARE;
		program_end(program);
		TRY(program->backend->ops->allocate(program->backend, &arena));
		*APPEND(patches->arenas, patches->arena_count) = arena;
		journal_add_arena(program->journal, &arena);
	}
	return NULL;
}

struct error *allocation_find(struct program *program, uint32_t device, uint64_t size,
			      const struct allocation *taken, size_t taken_count,
			      struct allocation *ret)
{
	return find(program, (struct arena){ .device = device }, size, taken, taken_count, ret);
}

struct error *allocation_find_in_host(struct program *program, uint32_t device, uint64_t size,
				      struct allocation *ret)
{
	return find(program, (struct arena){ .device = device, .host = true }, size, NULL, 0, ret);
}

struct error *allocation_fill(struct program *program, const struct allocation *allocation,
			      const uint8_t *content, uint32_t timeout_ms)
{
	struct commit commit = {
		.keep_out = &(struct span){ allocation->address,
					    allocation->address + allocation->size },
		.keep_out_count = 1,
		.timeout_ms = timeout_ms,
		.arena_writes = &(struct arena_write){ allocation->arena, allocation->address,
						       allocation->size, content },
		.arena_write_count = 1,
	};
	return program->backend->ops->commit(program->backend, &commit,
					     &(struct commit_result){ 0 });
}

struct error *allocation_check(struct program_lock *lock, const struct allocation *allocation)
{
	const struct patch_list *patches = &lock->program->patches;
	const struct arena *arena = patch_list_arena(patches, allocation->address);
	autofree struct span *used = NULL;
	if (!allocation->size)
		return NULL;
	bool is_free = arena && arena->token == allocation->arena.token;
	for (size_t i = list_used(patches, NULL, 0, &used); i--;)
		is_free &= used[i].end <= allocation->address ||
			   allocation->address + allocation->size <= used[i].start;
	return is_free ? NULL : lock_stale(lock, ERR_MISMATCH, "program");
}
