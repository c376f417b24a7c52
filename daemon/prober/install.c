/* The last steps of a batch, which need access to the program again. */
#include <time.h>

#include "engine/revert.h"
#include "prober/batch.h"
#include "prober/ring.h"
#include "prober/values.h"

#define FOR_EACH_ACCEPTED_PROBE_SITE(batch)                                                        \
	for (struct probe_site *site = (batch)->sites;                                             \
	     site < (batch)->sites + (batch)->site_count; site++)                                  \
		if (!site->refusal)

static void lay_out(struct batch *batch, struct allocation *allocation, struct allocation *rings)
{
	uint64_t ring = batch->print || batch->hook ? ring_size(&batch->recipe.values) : 0;
	allocation->size = rings->size = 0;
	FOR_EACH_ACCEPTED_PROBE_SITE (batch) {
		uint64_t start = allocation->address + allocation->size;
		allocation->size += payload_next(&site->trampoline.payload);
		site->allocation = (struct span){ start, allocation->address + allocation->size };
		site->ring = (struct span){ rings->address + rings->size,
					    rings->address + rings->size + ring };
		rings->size += ring;
	}
}

/* Checks that nvdisasm reads every instruction, and that a displaced branch keeps its target. */
static struct error *read_back(struct probe_site *site, const struct line *lines,
			       uint64_t listed_at)
{
	const struct trampoline *trampoline = &site->trampoline;
	uint64_t start = site->allocation.start + trampoline->code;
	for (uint64_t at = 0; at < trampoline->code_size; at += INSTRUCTION_SIZE) {
		const struct line *line = &lines[at / INSTRUCTION_SIZE];
		uint64_t target =
			line->target ? (uint64_t)line->target->integer - listed_at + start : 0;
		if (!line->text || (trampoline->code + at == trampoline->displaced &&
				    target != trampoline->target))
			return error_new(ERR_INTERNAL,
					 "the probe for %s does not read back as it was meant, so "
					 "nothing was "
					 "written; please report this",
					 site->place);
		autofree char *text = line_text_aimed_at(line, target);
		words_add(&site->listing, "%s", text);
	}
	return NULL;
}

static struct error *finish(struct batch *batch, const struct allocation *allocation,
			    uint8_t *content)
{
	CLEANUP(listing_free) struct listing listing = { 0 };
	autofree uint8_t *code = xcalloc(allocation->size, 1);
	uint64_t size = 0;
	FOR_EACH_ACCEPTED_PROBE_SITE (batch) {
		struct trampoline *trampoline = &site->trampoline;
		const struct bytes *own = &trampoline->payload.content;
		trampoline_finish(trampoline, site->allocation.start, site->ring.start,
				  batch->sites->allocation.start + batch->sites->trampoline.stamps);
		memcpy(content + (site->allocation.start - allocation->address), own->data,
		       own->size);
		memcpy(code + size, own->data + trampoline->code, trampoline->code_size);
		size += trampoline->code_size;
	}
	TRY(listing_make(batch->stages[0]->revision.arch, code, size, &listing));
	size = 0;
	FOR_EACH_ACCEPTED_PROBE_SITE (batch) {
		TRY(read_back(site, &listing.lines[size / INSTRUCTION_SIZE], size));
		size += site->trampoline.code_size;
	}
	return NULL;
}

static struct probe *describe(const struct batch *batch)
{
	struct probe probe = { xstrdup(batch->print ? batch->print : ""),
			       xstrdup(batch->condition ? batch->condition : ""),
			       batch->hook ? xasprintf("%s:%s", batch->build->path, batch->hook)
					   : xstrdup(batch->timed ? "the timer" : "") };
	return xmemdup(&probe, sizeof probe);
}

static struct error *commit(struct batch *batch, struct draft *draft,
			    const struct allocation *rings, const struct change_options *options)
{
	struct program_lock *lock = batch->lock;
	CLEANUP(patch_list_free) struct patch_list fresh = { 0 };
	TRY(lock_begin(lock));
	TRY(allocation_check(lock, &draft->allocation));
	TRY(allocation_check(lock, rings));
	FOR_EACH_ACCEPTED_PROBE_SITE (batch) {
		if (rings->size)
			TRY(ring_clear(batch->live, &rings->arena, site->ring));
	}
	FOR_EACH_ACCEPTED_PROBE_SITE (batch) {
		struct function_copy *copy = NULL;
		TRY(revision_function_copy(&site->stage->revision, lock, draft, &copy));
		if (copy->function->module->info.id != site->stage->revision.site.module_id)
			return lock_stale(lock, ERR_MODULE_GONE, "module");
		struct patch *patch = APPEND(fresh.items, fresh.count);
		*patch = (struct patch){ .time = time(NULL),
					 .temporary = batch->timed,
					 .probe = describe(batch) };
		struct binding *binding = function_copy_put_jump(
			copy, site->offset, site->allocation.start + site->trampoline.code, patch);
		binding->allocation = site->allocation;
		binding->counters =
			batch->timed ? 0 : site->allocation.start + site->trampoline.counters;
		binding->ring = site->ring;
		site->patch = lock->program->patches.last_id + (uint32_t)fresh.count;
	}
	return revert_and_apply(draft, &(struct id_list){ 0 }, &fresh, options, &batch->result);
}

static struct error *find_allocations(struct batch *batch, struct allocation *allocation,
				      struct allocation *rings)
{
	uint32_t device = batch->stages[0]->revision.site.device;
	TRY(lock_acquire(batch->lock));
	if (rings->size)
		TRY(allocation_find_in_host(batch->lock->program, device, rings->size, rings));
	return allocation_find(batch->lock->program, device, allocation->size, NULL, 0, allocation);
}

struct error *batch_install(struct batch *batch, const struct change_options *options, bool dry_run)
{
	CLEANUP(draft_free) struct draft draft = { batch->lock->program };
	struct allocation rings = { 0 };
	lay_out(batch, &draft.allocation, &rings);
	if (!draft.allocation.size)
		return NULL;
	if (!dry_run)
		TRY(find_allocations(batch, &draft.allocation, &rings));
	lock_release(batch->lock);
	lay_out(batch, &draft.allocation, &rings);
	autofree uint8_t *content = xcalloc(draft.allocation.size, 1);
	draft.content = content;
	TRY(finish(batch, &draft.allocation, content));
	return dry_run ? NULL : commit(batch, &draft, &rings, options);
}

struct error *probe_hits(struct live *live, const struct binding *probe, uint64_t *ret)
{
	autofree uint64_t *counters = xrealloc(NULL, TICKETS_AT);
	*ret = 0;
	if (!probe->counters)
		return NULL;
	TRY(look_at_memory(live, &(struct access){ SPACE_GLOBAL, probe->counters, TICKETS_AT },
			   counters));
	for (size_t i = 0; i < COUNTER_COUNT; i++)
		*ret += counters[i * COUNTER_STRIDE / sizeof *counters];
	return NULL;
}
