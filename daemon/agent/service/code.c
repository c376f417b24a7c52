#include "agent/service/code.h"

#include "cuda/calls.h"

/* One warp for each of an SM's four schedulers. */
enum { SWEEPERS = 128, GRACE_MS = 2000 };

static struct error *require(const struct context *context)
{
	return context->kernel ? NULL : error_new(ERR_NOT_LOADED, "the agent has no kernel yet");
}

static struct error *crowded(void)
{
	return error_new(ERR_TIMEOUT, "the program's blocks did not end in time");
}

/* Returns the outcome of the agent's last launch, or 0 until the kernel has reported it. */
static enum outcome outcome_of(const struct context *context)
{
	uint64_t told = context->mailbox->outcome;
	return told / OUTCOME_LIMIT == context->last.ticket ? told % OUTCOME_LIMIT : 0;
}

static enum outcome await_outcome(const struct context *context, double timeout_ms)
{
	double start = now_ms();
	while (!outcome_of(context) && now_ms() < start + timeout_ms)
		if (now_ms() > start + CHANNEL_SPIN_MS)
			sleep_ms(0.05);
	return outcome_of(context);
}

static struct error *launch(const struct job *job, struct context *context,
			    const struct channel_part *part)
{
	bool writing = job->request.op == CHANNEL_WRITE;
	struct kernel_request next = { context->last.mailbox,
				       context->last.state,
				       context->last.ticket + 1,
				       job->request.patience_ms * UINT64_C(1000000),
				       part->count,
				       part->changed,
				       writing ? SWEEPERS : 0 };
	int blocks = writing ? context->sm_count * (context->threads_per_sm / KERNEL_THREADS) : 1;
	memcpy(context->mailbox->words, job->channel->words + part->first,
	       part->count * sizeof(struct channel_word));
	CUDA_TRY(cuLaunchKernel, context->kernel, (unsigned)blocks, 1, 1, KERNEL_THREADS, 1, 1, 0,
		 context->stream,
		 (void *[]){ &next.mailbox, &next.state, &next.ticket, &next.patience_ns,
			     &next.word_count, &next.changed, &next.sweepers },
		 NULL);
	context->last = next;
	return NULL;
}

static struct error *judge(enum outcome outcome, const struct job *job,
			   const struct channel_part *part)
{
	if (!outcome && part->changed)
		return error_new(
			ERR_STATE_UNKNOWN,
			"the agent's kernel has not ended, so all or none of the change is "
			"in place; cudaliv patches tells which");
	if (outcome == OUTCOME_DONE ||
	    (outcome == OUTCOME_DIFFERS && job->request.op == CHANNEL_READ))
		return NULL;
	if (outcome == OUTCOME_DIFFERS)
		return code_changed_error();
	return outcome == OUTCOME_UNDONE ? decline("the agent's write did not read back")
					 : crowded();
}

/* Runs the agent's kernel on one part. An undo runs even if the daemon has given up or died. */
static struct error *run(const struct job *job, struct context *context,
			 const struct channel_part *part, bool is_undo)
{
	struct mailbox *mailbox = context->mailbox;
	TRY(require(context));
	if ((uint64_t)part->first + part->count > CHANNEL_WORDS || part->changed > part->count)
		return decline("that is more code than the agent takes at once");
	/* An abandoned launch or copy may still be using the mailbox. */
	if (!context_await(context, job->request.patience_ms))
		return crowded();
	TRY(launch(job, context, part));
	uint64_t ticket = context->last.ticket;
	bool going = is_undo || job_claim(job);
	mailbox->verdict = 2 * ticket + !going;
	if (!going)
		return decline("the agent was held up in the driver");
	if (!await_outcome(context, job->request.patience_ms)) {
		mailbox->verdict = 2 * ticket + 1;
		if (mailbox->started != ticket)
			return crowded();
	}
	return judge(await_outcome(context, GRACE_MS), job, part);
}

struct error *code_read(const struct job *job, struct context *context)
{
	struct channel_part part = { .count = (uint32_t)job->request.length };
	TRY(run(job, context, &part, false));
	memcpy(job->channel->words, context->mailbox->words,
	       part.count * sizeof(struct channel_word));
	return NULL;
}

static struct error *write_part(const struct job *job, const struct channel_part *part,
				bool is_undo)
{
	struct context *context;
	TRY(context_enter(part->context, &context));
	return run(job, context, part, is_undo);
}

static struct error *undo(const struct job *job, struct channel_part part)
{
	for (struct channel_word *word = job->channel->words + part.first;
	     word < job->channel->words + part.first + part.changed; word++) {
		struct channel_word done = *word;
		memcpy(word->seen, done.wanted, INSTRUCTION_SIZE);
		memcpy(word->wanted, done.seen, INSTRUCTION_SIZE);
	}
	part.count = part.changed;
	return part.changed && write_part(job, &part, true)
		       ? error_new(ERR_STATE_UNKNOWN,
				   "a write failed in one context and could not be undone in "
				   "another; cudaliv patches tells what is in place")
		       : NULL;
}

struct error *code_write(const struct job *job)
{
	const struct channel_part *parts = job->channel->parts;
	size_t count = MIN(job->request.length, CHANNEL_PARTS);
	for (size_t i = 0; count > 1 && i < count; i++) {
		struct context *context;
		TRY(context_enter(parts[i].context, &context));
		TRY(require(context));
	}
	for (size_t i = 0; i < count; i++) {
		/*
		 * The agent has a single error object. An undo that succeeds does not overwrite it.
		 */
		struct error *err = write_part(job, &parts[i], false);
		for (size_t done = i; err && done--;)
			TRY(undo(job, parts[done]));
		TRY(err);
	}
	return NULL;
}
