#include "prober/trampoline.h"

#include "cubin/encode.h"
#include "linker/operand.h"
#include "prober/stamps.h"

enum { ALIGNMENT = 16, STREAK = 16, RETURN_STALL = 5 };

/* From the lowered stack pointer up: the hook's frame, its mailbox, the saved values, the old
 * pointer. */
struct frame {
	int mailbox, size;
};

static struct frame plan_frame(struct bench *bench, const struct recipe *recipe,
			       const struct hook *hook)
{
	const struct footing *footing = &bench->footing;
	struct frame frame = { hook ? (int)hook->frame : 0 };
	frame.size =
		frame.mailbox + (hook ? MAILBOX_REGISTERS + 4 * (int)recipe->registers.count : 0);
	bench->predicates = frame.size;
	frame.size += 4;
	for (int i = 0; i < REGISTER_COUNT; i++) {
		if (i == 1 || !(i / 2 == footing->address / 2 || i / 2 == footing->data / 2 ||
				i == footing->spare || (hook && i < (int)hook->registers)))
			continue;
		bench->saved[i] = frame.size;
		frame.size += 4;
	}
	frame.size = (frame.size + ALIGNMENT - 1) / ALIGNMENT * ALIGNMENT;
	return frame;
}

static void move_stack(struct script *script, int distance)
{
	autofree char *number = xasprintf("%d", distance);
	say_add(script, PLAIN, 1, 1, number);
}

static void transfer_registers(struct bench *bench, bool save)
{
	for (int i = 0, count = 0; i < REGISTER_COUNT; i++) {
		if (bench->saved[i] < 0)
			continue;
		const char *wait = count++ % STREAK ? "" : " " AFTER_ALL;
		if (save)
			say(&bench->script, "[stall=2 read=0%s] STL [R1+%d], R%d", wait,
			    bench->saved[i], i);
		else
			say(&bench->script, "[stall=2 write=0%s] LDL R%d, [R1+%d]", wait, i,
			    bench->saved[i]);
	}
}

void trampoline_say_stack(struct script *script, const struct stage *stage, bool at_entry)
{
	word_t load = word_load(stage->revision.loaded.data);
	/* Matrix results take longer than any one stall. */
	for (int i = 0; stage->has_matrices && i < 2; i++)
		say(script, PLAIN "NOP");
	/* A kernel that never uses its stack pointer does not wait for it to be loaded. */
	if (at_entry || !stage->moves_stack)
		say_word(script,
			 word_set(word_plain(load) | WORD_MASK(WAIT_AT, BARRIER_COUNT),
				  WRITE_BARRIER_AT, 3, word_opcode(load) == LDC ? 0 : NO_BARRIER));
}

static void enter(struct bench *bench, const struct stage *stage, struct frame frame)
{
	struct script *script = &bench->script;
	trampoline_say_stack(script, stage, bench->footing.at_entry);
	if (!bench->footing.at_entry)
		say_await_stores(script);
	/* With no register to spare yet, the pointer is saved at both places that aligning it may
	 * lead to. */
	move_stack(script, -ALIGNMENT);
	say(script, STORES "STL [R1], R1");
	say(script, "[stall=2 read=0] STL [R1+0x8], R1");
	move_stack(script, ALIGNMENT / 2 - frame.size);
	say(script, PLAIN "LOP3.LUT R1, R1, %#x, RZ, 0xc0, !PT", -(unsigned)ALIGNMENT);
	transfer_registers(bench, true);
	say(script, PLAIN "P2R R%d, PR, RZ, 0x7f", bench->footing.spare);
	say(script, STORES "STL [R1+%d], R%d", bench->predicates, bench->footing.spare);
}

static void leave(struct bench *bench, struct frame frame)
{
	struct script *script = &bench->script;
	say(script, LOADS "LDL R%d, [R1+%d]", bench->footing.spare, bench->predicates);
	say(script, PLAIN "R2P PR, R%d, 0x7f", bench->footing.spare);
	transfer_registers(bench, false);
	say(script, LOADS "LDL R1, [R1+%d]", frame.size);
	move_stack(script, ALIGNMENT);
}

/* Emits the call of the hook, and returns the index of the instruction to which it returns. */
static size_t call_hook(struct bench *bench, const struct terms *registers, const struct hook *hook,
			int mailbox)
{
	struct script *script = &bench->script;
	int data = bench->footing.data, chosen = mailbox + MAILBOX_REGISTERS;
	say(script, STORES "STL [R1+%d], RZ", mailbox);
	for (int i = 0; i < (int)registers->count; i++) {
		say_fetch(bench, &registers->items[i], 0, data);
		say(script, STORES "STL [R1+%d], R%d", chosen + 4 * i, data);
	}
	say(script, PLAIN "BSSY B%u, joined", hook->convergence);
	say(script, PLAIN "@!P0 BRA returned");
	script_fix(script, FIXUP_TARGET, (struct place){ PLACE_PAYLOAD, hook->entrance });
	say_word(script, encode_jump(script->arch, 0));
	size_t returned = script->count;
	say_label(script, "returned");
	say(script, PLAIN "BSYNC B%u", hook->convergence);
	say_label(script, "joined");
	for (int i = 0; i < (int)registers->count; i++) {
		int number = (int)registers->items[i].number, saved = bench->saved[number];
		say(script, LOADS "LDL R%d, [R1+%d]", saved < 0 ? number : data, chosen + 4 * i);
		if (saved >= 0)
			say(script, STORES "STL [R1+%d], R%d", saved, data);
	}
	say_record_of_hook(bench, mailbox);
	return returned;
}

static void run_displaced(struct script *script, const struct stage *stage, size_t index,
			  struct trampoline *trampoline)
{
	const struct revision *revision = &stage->revision;
	const struct line *line = &revision->old.listing.lines[index];
	uint64_t offset = linear_listing_offset(&revision->old, index),
		 next = revision->site.address + offset + INSTRUCTION_SIZE;
	word_t word = word_load(revision->resident.data + offset);
	say(script, "[stall=1 " AFTER_ALL "] NOP");
	trampoline->displaced = script->count * INSTRUCTION_SIZE;
	if (line->target) {
		trampoline->target = next + (uint64_t)word_target(script->arch, word);
		script_fix(script, FIXUP_RETURN,
			   (struct place){ PLACE_ADDRESS, trampoline->target });
	}
	say_word(script, word);
}

void trampoline_say_return(struct script *script, const struct stage *stage, size_t index)
{
	const struct revision *revision = &stage->revision;
	uint64_t next = revision->site.address + linear_listing_offset(&revision->old, index) +
			INSTRUCTION_SIZE;
	/* The jump waits on no barrier: the kernel itself waits for the displaced instruction. */
	say_word(script,
		 word_set(word_set(encode_jump(script->arch, next), WAIT_AT, BARRIER_COUNT, 0),
			  STALL_AT, 4, RETURN_STALL));
}

static void resolve(struct payload *payload, enum place_kind kind, struct place place)
{
	for (size_t i = 0; i < payload->fixup_count; i++)
		if (payload->fixups[i].place.kind == kind)
			payload->fixups[i].place = place;
}

static void conclude(struct bench *bench, const struct stage *stage, struct trampoline *ret)
{
	if (!bench->footing.after)
		run_displaced(&bench->script, stage, bench->footing.line, ret);
	trampoline_say_return(&bench->script, stage, bench->footing.line);
	ret->script = bench->script;
	ret->code = script_reserve(&ret->script, &ret->payload);
	ret->code_size = bench->script.count * INSTRUCTION_SIZE;
	ret->displaced += ret->code;
}

struct error *trampoline_make(const struct stage *stage, const struct footing *footing,
			      const struct recipe *recipe, struct hook *hook,
			      struct words *warnings, struct trampoline *ret)
{
	struct bench bench = { { stage->revision.arch }, *footing, .predicates = -1 };
	struct frame frame = { 0 };
	size_t returned = 0;
	*ret = (struct trampoline){ { bench.script.arch } };
	memset(bench.saved, -1, sizeof bench.saved);
	ret->counters = bench.counters =
		payload_add(&ret->payload, NULL, TICKETS_AT + sizeof(uint64_t));
	ret->payload.content.data[ret->counters + TICKETS_AT] = 1;
	if (hook)
		TRY(hook_link(hook, stage, &ret->payload, warnings));
	if (footing->after) {
		run_displaced(&bench.script, stage, footing->line, ret);
		/*
		 * The instruction's result, or the barrier that it sets, needs some cycles to show.
		 */
		say(&bench.script, "[stall=15] NOP");
	}
	if (hook || !footing->at_entry) {
		frame = plan_frame(&bench, recipe, hook);
		ret->stack = (uint32_t)frame.size + 2 * ALIGNMENT +
			     (hook ? hook->stack - MIN(hook->stack, hook->frame) : 0);
		enter(&bench, stage, frame);
	}
	if (hook || recipe->values.count || recipe->relation_count)
		say_condition(&bench, recipe);
	say_count(&bench, recipe->relation_count ? "P0" : "PT");
	if (recipe->values.count)
		say_record(&bench, &recipe->values);
	if (hook)
		returned = call_hook(&bench, &recipe->registers, hook, frame.mailbox);
	if (frame.size)
		leave(&bench, frame);
	conclude(&bench, stage, ret);
	resolve(&ret->payload, PLACE_RETURN,
		(struct place){ PLACE_PAYLOAD, ret->code + returned * INSTRUCTION_SIZE });
	return NULL;
}

/* A thread that is about to exit needs its registers no more, so most exits save none. */
void trampoline_make_stamp(const struct stage *stage, const struct footing *footing,
			   struct trampoline *ret)
{
	struct bench bench = { { stage->revision.arch }, *footing };
	word_t word = stage->revision.old.listing.lines[footing->line].word;
	*ret = (struct trampoline){ { bench.script.arch } };
	if (footing->at_entry) {
		ret->stamps = payload_add(&ret->payload, NULL, sizeof(struct stamps));
		say_start(&bench.script);
	} else if (word_get(word, CONDITION_AT, 4) == GUARD_ALWAYS) {
		say_end(&bench, word, stage->unused_predicate);
	} else {
		memset(bench.saved, -1, sizeof bench.saved);
		struct frame frame = plan_frame(&bench, &(struct recipe){ 0 }, NULL);
		ret->stack = (uint32_t)frame.size + 2 * ALIGNMENT;
		enter(&bench, stage, frame);
		say_who_ends(&bench, word);
		say_end(&bench, word_set(word, GUARD_AT, 4, 0), 2);
		leave(&bench, frame);
	}
	conclude(&bench, stage, ret);
}

void trampoline_finish(struct trampoline *trampoline, uint64_t base, uint64_t ring, uint64_t stamps)
{
	resolve(&trampoline->payload, PLACE_RING, (struct place){ PLACE_ADDRESS, ring });
	payload_finish(&trampoline->payload, base, &stamps);
}

void trampoline_free(struct trampoline *trampoline)
{
	payload_free(&trampoline->payload);
	script_free(&trampoline->script);
}
