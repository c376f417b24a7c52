/* The last steps of a batch, in which it needs the program again. */
#include <time.h>

#include "engine/revert.h"
#include "prober/batch.h"
#include "prober/ring.h"
#include "prober/values.h"

#define FOR_EACH_ACCEPTED_BERTH(batch)                                                             \
	for (struct berth *berth = (batch)->berths;                                                \
	     berth < (batch)->berths + (batch)->berth_count; berth++)                              \
		if (!berth->refusal)

static void lay_out(struct batch *batch, struct room *room, struct room *rings)
{
	uint64_t ring = batch->print || batch->hook ? ring_size(&batch->recipe.values) : 0;
	room->size = rings->size = 0;
	FOR_EACH_ACCEPTED_BERTH (batch) {
		uint64_t start = room->address + room->size;
		room->size += payload_next(&berth->trampoline.payload);
		berth->room = (struct span){ start, room->address + room->size };
		berth->ring = (struct span){ rings->address + rings->size,
					     rings->address + rings->size + ring };
		rings->size += ring;
	}
}

/* nvdisasm must read every instruction, and the displaced one's target as it was. */
static struct error *read_back(struct berth *berth, const struct line *lines, uint64_t listed_at)
{
	const struct trampoline *trampoline = &berth->trampoline;
	uint64_t start = berth->room.start + trampoline->code;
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
					 berth->place);
		autofree char *text = line_text_aimed_at(line, target);
		words_add(&berth->listing, "%s", text);
	}
	return NULL;
}

static struct error *finish(struct batch *batch, const struct room *room, uint8_t *content)
{
	CLEANUP(listing_free) struct listing listing = { 0 };
	autofree uint8_t *code = xcalloc(room->size, 1);
	uint64_t size = 0;
	FOR_EACH_ACCEPTED_BERTH (batch) {
		struct trampoline *trampoline = &berth->trampoline;
		const struct bytes *own = &trampoline->payload.content;
		trampoline_finish(trampoline, berth->room.start, berth->ring.start,
				  batch->berths->room.start + batch->berths->trampoline.stamps);
		memcpy(content + (berth->room.start - room->address), own->data, own->size);
		memcpy(code + size, own->data + trampoline->code, trampoline->code_size);
		size += trampoline->code_size;
	}
	TRY(listing_make(batch->stages[0]->revision.arch, code, size, &listing));
	size = 0;
	FOR_EACH_ACCEPTED_BERTH (batch) {
		TRY(read_back(berth, &listing.lines[size / INSTRUCTION_SIZE], size));
		size += berth->trampoline.code_size;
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

static struct error *commit(struct batch *batch, struct draft *draft, const struct room *rings,
			    const struct change_options *options)
{
	struct program_lock *lock = batch->lock;
	CLEANUP(patch_list_free) struct patch_list fresh = { 0 };
	TRY(lock_begin(lock));
	TRY(room_check(lock, &draft->room));
	TRY(room_check(lock, rings));
	FOR_EACH_ACCEPTED_BERTH (batch) {
		if (rings->size)
			TRY(ring_clear(batch->live, &rings->arena, berth->ring));
	}
	FOR_EACH_ACCEPTED_BERTH (batch) {
		struct sheet *sheet = NULL;
		TRY(revision_sheet(&berth->stage->revision, lock, draft, &sheet));
		if (sheet->function->module->info.id != berth->stage->revision.site.module_id)
			return lock_stale(lock, ERR_MODULE_GONE, "module");
		struct patch *patch = APPEND(fresh.items, fresh.count);
		*patch = (struct patch){ .time = time(NULL),
					 .temporary = batch->timed,
					 .probe = describe(batch) };
		struct binding *binding = sheet_put_jump(
			sheet, berth->offset, berth->room.start + berth->trampoline.code, patch);
		binding->room = berth->room;
		binding->counters =
			batch->timed ? 0 : berth->room.start + berth->trampoline.counters;
		binding->ring = berth->ring;
		berth->patch = lock->program->patches.last_id + (uint32_t)fresh.count;
	}
	return revert_and_apply(draft, &(struct id_list){ 0 }, &fresh, options, &batch->result);
}

static struct error *find_rooms(struct batch *batch, struct room *room, struct room *rings)
{
	uint32_t device = batch->stages[0]->revision.site.device;
	TRY(lock_acquire(batch->lock));
	if (rings->size)
		TRY(room_find_in_host(batch->lock->program, device, rings->size, rings));
	return room_find(batch->lock->program, device, room->size, NULL, 0, room);
}

struct error *batch_install(struct batch *batch, const struct change_options *options, bool dry_run)
{
	CLEANUP(draft_free) struct draft draft = { batch->lock->program };
	struct room rings = { 0 };
	lay_out(batch, &draft.room, &rings);
	if (!draft.room.size)
		return NULL;
	if (!dry_run)
		TRY(find_rooms(batch, &draft.room, &rings));
	lock_release(batch->lock);
	lay_out(batch, &draft.room, &rings);
	autofree uint8_t *content = xcalloc(draft.room.size, 1);
	draft.content = content;
	TRY(finish(batch, &draft.room, content));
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
