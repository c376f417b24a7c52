#include "backend/agent_code.h"

#include "backend/agent_data.h"
#include "base/cancel.h"

/*
 * The program loses SMs for as long as the agent's kernel waits for the remaining SMs. So the
 * kernel waits briefly at first, and long only for work that has been seen to end within WORK_MS.
 */
enum { PATIENCE_MS = 200, LONG_PATIENCE_MS = 2000 };

static struct error *ask_one(struct agent *agent, enum channel_op op, uint64_t serial,
			     uint64_t *ret)
{
	return agent_ask(agent, (struct channel_request){ .op = op }, &serial, 1, ret);
}

static struct error *lasting(void)
{
	return decline(
		"a kernel keeps running, beside which the agent cannot reach code. Until it "
		"ends, the driver holds back the launches and copies that the program starts "
		"from now on, in every stream, even after a detach");
}

/*
 * Fails at once while a kernel that outlasted an earlier wait still runs, so that later commands do
 * not wait again.
 */
static struct error *check_not_lasting(struct agent *agent, uint64_t serial)
{
	struct listed_module *module;
	uint64_t passed;
	TRY(inventory_find(&agent->inventory, serial, &module));
	if (module->walked.context != agent->lasting_context)
		return NULL;
	TRY(ask_one(agent, CHANNEL_PASSED, serial, &passed));
	if (!passed)
		return lasting();
	agent->lasting_context = 0;
	return NULL;
}

/* Polls for the end of all work that is queued in the module's context now. */
static struct error *poll_work(struct agent *agent, uint64_t serial, double marking_ms,
			       double timeout_ms, uint64_t *marked, uint64_t *passed)
{
	struct listed_module *module;
	TRY(inventory_find(&agent->inventory, serial, &module));
	struct channel_request mark = { .op = CHANNEL_MARK,
					.address = walk_capture_count(&agent->inventory.walk,
								      module->walked.context) };
	for (double start = now_ms(); now_ms() < start + (*marked ? timeout_ms : marking_ms);
	     sleep_ms(now_ms() < start + 2 ? 0.1 : 1)) {
		TRY(cancel_check());
		if (!*marked)
			TRY(agent_ask(agent, mark, &serial, 1, marked));
		if (*marked)
			TRY(ask_one(agent, CHANNEL_PASSED, serial, passed));
		if (*passed)
			return NULL;
	}
	TRY(inventory_find(&agent->inventory, serial, &module));
	if (*marked && timeout_ms >= WORK_MS)
		agent->lasting_context = module->walked.context;
	return NULL;
}

/* Waits for the queued work to end, without holding the program up. */
static struct error *await_work(struct agent *agent, uint64_t serial)
{
	uint64_t marked = false, passed = false;
	TRY(poll_work(agent, serial, WORK_MS, WORK_MS, &marked, &passed));
	if (passed)
		return NULL;
	if (!marked)
		return decline("the program keeps a stream capture open, during which the agent "
			       "cannot tell whether its kernels end");
	return lasting();
}

struct error *agent_see_work_end(struct agent *agent, uint64_t serial, uint32_t timeout_ms,
				 bool *ret)
{
	uint64_t marked = false, passed = false;
	autofree struct error *known = check_not_lasting(agent, serial);
	if (!known)
		TRY(poll_work(agent, serial, MIN(timeout_ms, PATIENCE_MS), timeout_ms, &marked,
			      &passed));
	*ret = passed;
	return NULL;
}

struct error *agent_prepare_load(struct agent *agent, uint64_t serial)
{
	TRY(check_not_lasting(agent, serial));
	/* Releasing the debugger during a module load is a race in the driver. */
	TRY(link_release(agent->link));
	return await_work(agent, serial);
}

static struct error *load_kernel(struct agent *agent, uint64_t serial)
{
	struct channel_request request = { .op = CHANNEL_COMPILE };
	uint64_t is_loaded;
	TRY(check_not_lasting(agent, serial));
	TRY(agent_ask(agent, request, &serial, 1, &is_loaded));
	if (is_loaded)
		return NULL;
	TRY(agent_prepare_load(agent, serial));
	request.op = CHANNEL_LOAD;
	return agent_ask(agent, request, &serial, 1, &is_loaded);
}

/* A launch of the agent's kernel, in the contexts of some modules. */
struct launch {
	struct channel_request request;
	const uint64_t *serials;
	size_t serial_count;
	/* Fills the channel, anew for each try. May be NULL. */
	void (*fill)(struct channel *, const void *argument);
	const void *argument;
};

static struct error *try_launch(struct agent *agent, const struct launch *launch)
{
	TRY(agent_check_free(agent));
	if (launch->fill)
		launch->fill(agent->channel, launch->argument);
	return agent_ask(agent, launch->request, launch->serials, launch->serial_count,
			 &(uint64_t){ 0 });
}

/* Loads the agent's kernel, or waits for the queued work, once in each of the launch's contexts. */
static struct error *prepare(struct agent *agent, const struct launch *launch, bool load)
{
	autofree uint64_t *done = NULL;
	size_t done_count = 0;
	for (size_t i = 0; i < launch->serial_count; i++) {
		struct listed_module *module;
		size_t known = 0;
		TRY(inventory_find(&agent->inventory, launch->serials[i], &module));
		while (known < done_count && done[known] != module->walked.context)
			known++;
		if (known < done_count)
			continue;
		*APPEND(done, done_count) = module->walked.context;
		TRY(load ? load_kernel(agent, launch->serials[i])
			 : await_work(agent, launch->serials[i]));
	}
	return NULL;
}

static struct error *run(struct agent *agent, struct launch launch)
{
	for (size_t i = 0; i < launch.serial_count; i++)
		TRY(check_not_lasting(agent, launch.serials[i]));
	launch.request.patience_ms = PATIENCE_MS;
	autofree struct error *err = try_launch(agent, &launch);
	if (err && err->code == ERR_NOT_LOADED) {
		free(TAKE(err));
		TRY(prepare(agent, &launch, true));
		err = try_launch(agent, &launch);
	}
	if (err && err->code == ERR_TIMEOUT) {
		free(TAKE(err));
		TRY(prepare(agent, &launch, false));
		launch.request.patience_ms = LONG_PATIENCE_MS;
		err = try_launch(agent, &launch);
	}
	return err && (err->code == ERR_TIMEOUT || err->code == ERR_NOT_LOADED)
		       ? decline(err->message)
		       : TAKE(err);
}

static void fill_read(struct channel *channel, const void *argument)
{
	const struct span *span = argument;
	for (uint64_t at = span->start; at < span->end; at += INSTRUCTION_SIZE)
		channel->words[(at - span->start) / INSTRUCTION_SIZE].address = at;
}

struct error *agent_read(struct agent *agent, const struct code_unit *unit, uint8_t *ret)
{
	for (uint64_t done = 0, size; done < unit->size; done += size) {
		size = MIN(unit->size - done, (uint64_t)CHANNEL_WORDS * INSTRUCTION_SIZE);
		struct span span = { unit->address + done, unit->address + done + size };
		TRY(run(agent,
			(struct launch){ { .op = CHANNEL_READ, .length = size / INSTRUCTION_SIZE },
					 &unit->module,
					 1,
					 fill_read,
					 &span }));
		for (size_t i = 0; i < size / INSTRUCTION_SIZE; i++)
			memcpy(ret + done + i * INSTRUCTION_SIZE, agent->channel->words[i].seen,
			       INSTRUCTION_SIZE);
	}
	return NULL;
}

/* Whole instructions, written from one context. */
struct stretch {
	uint64_t context, address, size;
	const uint8_t *before, *after;
};

struct transaction {
	struct stretch *stretches;
	uint64_t *contexts, *serials;
	size_t stretch_count, context_count, serial_count;
	uint64_t size;
};

static void transaction_free(struct transaction *transaction)
{
	free(transaction->stretches);
	free(transaction->contexts);
	free(transaction->serials);
}

static struct error *add(struct transaction *transaction, const struct agent *agent,
			 uint64_t serial, struct stretch stretch)
{
	struct listed_module *module;
	size_t known = 0;
	TRY(inventory_find(&agent->inventory, serial, &module));
	stretch.context = module->walked.context;
	while (known < transaction->context_count &&
	       transaction->contexts[known] != stretch.context)
		known++;
	if (known == transaction->context_count)
		*APPEND(transaction->contexts, transaction->context_count) = stretch.context;
	*APPEND(transaction->serials, transaction->serial_count) = serial;
	*APPEND(transaction->stretches, transaction->stretch_count) = stretch;
	transaction->size += stretch.size;
	return NULL;
}

/* In each part, the words that change fill the list from its start, and the others from its end. */
static void fill_write(struct channel *channel, const void *argument)
{
	const struct transaction *transaction = argument;
	const struct stretch *end = transaction->stretches + transaction->stretch_count;
	for (uint32_t i = 0, first = 0; i < transaction->context_count; i++) {
		struct channel_part part = { transaction->contexts[i], first };
		for (const struct stretch *stretch = transaction->stretches; stretch < end;
		     stretch++)
			if (stretch->context == part.context)
				part.count += (uint32_t)(stretch->size / INSTRUCTION_SIZE);
		uint32_t back = first += part.count;
		for (const struct stretch *stretch = transaction->stretches; stretch < end;
		     stretch++) {
			for (uint64_t at = 0;
			     stretch->context == part.context && at < stretch->size;
			     at += INSTRUCTION_SIZE) {
				bool same = !memcmp(stretch->before + at, stretch->after + at,
						    INSTRUCTION_SIZE);
				struct channel_word *word =
					&channel->words[same ? --back
							     : part.first + part.changed++];
				word->address = stretch->address + at;
				memcpy(word->seen, stretch->before + at, INSTRUCTION_SIZE);
				memcpy(word->wanted, stretch->after + at, INSTRUCTION_SIZE);
			}
		}
		channel->parts[i] = part;
	}
}

static struct error *run_transaction(struct agent *agent, const struct transaction *transaction)
{
	if (transaction->size / INSTRUCTION_SIZE > CHANNEL_WORDS ||
	    transaction->context_count > CHANNEL_PARTS)
		return decline("that is more code than the agent writes at once");
	return run(agent,
		   (struct launch){ { .op = CHANNEL_WRITE, .length = transaction->context_count },
				    transaction->serials,
				    transaction->serial_count,
				    fill_write,
				    transaction });
}

/* Waits out every earlier warp in the module's context, and empties the instruction caches. */
static struct error *sweep(struct agent *agent, uint64_t serial)
{
	CLEANUP(transaction_free) struct transaction empty = { 0 };
	TRY(add(&empty, agent, serial, (struct stretch){ 0 }));
	return run_transaction(agent, &empty);
}

/*
 * No code branches to the allocation, but a reverted patch may have left a warp there, from any
 * context.
 */
static struct error *fill_allocation(struct agent *agent, const struct arena_write *write)
{
	autofree uint64_t *serials = NULL;
	autofree uint8_t *bytes = xmemdup(write->bytes, write->size);
	bool is_ours;
	TRY(agent_owns(agent, &write->arena, &is_ours));
	if (!is_ours)
		return arena_gone_error();
	for (size_t i = agent_contexts(agent, write->arena.device, &serials); i--;)
		TRY(sweep(agent, serials[i]));
	for (uint64_t done = 0, size; done < write->size; done += size) {
		size = MIN(write->size - done, sizeof agent->channel->bytes);
		struct access access = { SPACE_GLOBAL, write->address + done, (uint32_t)size,
					 true };
		TRY(agent_access(agent, &access, bytes + done));
	}
	return NULL;
}

static struct error *add_write(struct transaction *transaction, const struct agent *agent,
			       const struct code_write *write)
{
	return add(transaction, agent, write->unit.module,
		   (struct stretch){ 0, write->unit.address + write->offset, write->size,
				     write->before, write->after });
}

static bool is_in_whole(const struct commit *commit, const struct code_write *write)
{
	for (size_t i = 0; i < commit->whole_count; i++)
		if (commit->wholes[i].unit.address == write->unit.address)
			return true;
	return false;
}

struct error *agent_commit(struct agent *agent, const struct commit *commit,
			   struct commit_result *ret)
{
	CLEANUP(transaction_free) struct transaction transaction = { 0 };
	for (size_t i = 0; i < commit->arena_write_count; i++)
		TRY(fill_allocation(agent, &commit->arena_writes[i]));
	for (size_t i = 0; i < commit->whole_count; i++)
		TRY(add_write(&transaction, agent, &commit->wholes[i]));
	for (size_t i = 0; i < commit->write_count; i++)
		if (!is_in_whole(commit, &commit->writes[i]))
			TRY(add_write(&transaction, agent, &commit->writes[i]));
	if (transaction.context_count)
		TRY(run_transaction(agent, &transaction));
	ret->flushed = true;
	return NULL;
}

struct error *agent_flush(struct agent *agent, double *elapsed_ms)
{
	autofree uint64_t *serials = NULL;
	size_t count = agent_contexts(agent, UNKNOWN_DEVICE, &serials);
	*elapsed_ms = 0;
	for (size_t i = 0; i < count; i++) {
		TRY(sweep(agent, serials[i]));
		*elapsed_ms += agent->channel->reply.elapsed_ms;
	}
	return NULL;
}

struct error *agent_load_kernels(struct agent *agent)
{
	autofree uint64_t *serials = NULL;
	for (size_t i = agent_contexts(agent, UNKNOWN_DEVICE, &serials); i--;)
		TRY(load_kernel(agent, serials[i]));
	return NULL;
}
