#include "trial/trial.h"

#include "base/cancel.h"

const char *const verdict_names[] = { "unchecked", "same",    "within_tolerance",
				      "different", "faulted", "hung" };

enum { RUNS = 2, MOST_MISMATCHES = 16 };

struct trying {
	struct replay *replay;
	const struct candidate *candidate;
	const struct trial_settings *settings;
	struct trial *trial;
	struct captured_kernel kernel;
	const struct datatype **types; /* of each buffer */
	struct span *written;	       /* what either kernel writes in each buffer */
	uint32_t limit_ms;
	double new_us;
};

static void trying_free(struct trying *trying)
{
	captured_kernel_free(&trying->kernel);
	free(trying->types);
	free(trying->written);
}

static void drop_mismatches(struct trial *trial)
{
	for (size_t i = 0; i < trial->mismatch_count; i++) {
		free(trial->mismatches[i].title);
		free(trial->mismatches[i].name);
	}
	trial->mismatch_count = 0;
}

void trial_free(struct trial *trial)
{
	drop_mismatches(trial);
	free(trial->mismatches);
	free(trial->title);
	free(trial->reason);
	trial_fault_free(&trial->fault);
	words_free(&trial->warnings);
}

static const char *type_in(const char *setting)
{
	return strchr(setting, '=') ? strchr(setting, '=') + 1 : setting;
}

struct error *trial_check_types(const struct words *types)
{
	for (size_t i = 0; i < types->count; i++)
		TRY(error_prefix(
			datatype_find(type_in(types->items[i]), &(const struct datatype *){ 0 }),
			"--as: "));
	return NULL;
}

static const struct formal *formal_of(const struct trying *trying, const struct buffer *buffer)
{
	const struct signature *signature = trying->candidate->signature;
	static const struct formal none;
	return buffer->argument >= 0 && (size_t)buffer->argument < signature->count
		       ? &signature->items[buffer->argument]
		       : &none;
}

static bool is_named(const struct trying *trying, const struct buffer *buffer, const char *text)
{
	const char *name = buffer->variable ? buffer->variable : formal_of(trying, buffer)->name;
	uint64_t index;
	if (number_parse(text + (starts_with(text, "arg") ? strlen("arg") : 0), &index))
		return buffer->argument >= 0 && index == (uint64_t)buffer->argument;
	return name && !strcmp(name, text);
}

/* A type without ARGUMENT= applies to the buffers that have no type yet. */
static struct error *apply_type(const struct trying *trying, const char *setting)
{
	const struct buffers *buffers = &trying->replay->buffers;
	const struct datatype *type;
	autofree char *copy = xstrndup(setting, strcspn(setting, "="));
	const char *name = trim(copy);
	bool is_bare = !strchr(setting, '='), is_used = is_bare;
	TRY(datatype_find(type_in(setting), &type));
	for (size_t i = 0; i < buffers->count; i++) {
		if (is_bare ? !trying->types[i] : is_named(trying, &buffers->items[i], name)) {
			trying->types[i] = type;
			is_used = true;
		}
	}
	return is_used ? NULL
		       : error_new(ERR_INVALID_PARAMS,
				   "--as names %.80s, which leads to no memory in this launch; "
				   "give a "
				   "pointer's name or its number from 0, as in --as 2=bf16",
				   name);
}

static struct error *choose_types(const struct trying *trying)
{
	const struct buffers *buffers = &trying->replay->buffers;
	const struct words *settings = &trying->settings->types;
	for (size_t i = 0; i < buffers->count; i++) {
		const char *element = formal_of(trying, &buffers->items[i])->element;
		if (element && buffers->items[i].kind == BUFFER_ARGUMENT)
			TRY(datatype_find(element, &trying->types[i]));
	}
	for (size_t i = 0; i < settings->count; i++)
		TRY(apply_type(trying, settings->items[i]));
	return NULL;
}

/* Records a failed launch in the trial. Returns false if the launch succeeded. */
static bool note_failure(const struct trying *trying, const struct sandbox_reply *reply)
{
	struct trial *trial = trying->trial;
	if (!reply->end)
		return false;
	trial->verdict = reply->end == RUN_HUNG ? VERDICT_HUNG : VERDICT_FAULTED;
	trial->is_refused = reply->end == RUN_REFUSED;
	trial->fault.cause =
		reply->end == RUN_HUNG ? xasprintf("it did not end in %u ms", trying->limit_ms)
		: trial->is_refused    ? xasprintf("the launch is refused (%s)", reply->text)
				       : xstrdup(reply->text);
	return true;
}

/*
 * Whether the new kernel left untouched what the old kernel writes. Skipping a small update in
 * place would otherwise be within the tolerance.
 */
static bool is_skipped(const struct replay *replay, const struct buffer *buffer)
{
	uint64_t at = buffer->offset + buffer->written.start;
	return buffer->written.end &&
	       !memcmp(replay->start.data + at, replay->sandbox.memory.data + at,
		       buffer->written.end - buffer->written.start);
}

static enum verdict verdict_of(const struct buffer *buffer, const struct difference *difference)
{
	if (!difference->count)
		return VERDICT_SAME;
	return buffer->kind == BUFFER_GAP ? VERDICT_FAULTED
	       : difference->beyond	  ? VERDICT_DIFFERENT
					  : VERDICT_WITHIN_TOLERANCE;
}

static void note_stray_store(struct trial *trial, const struct buffer *gap,
			     const struct difference *difference)
{
	if (!trial->fault.cause)
		trial->fault =
			(struct trial_fault){ xstrdup("a store outside its allocations"),
					      .has_address = true,
					      .address = gap->address + difference->bytes.start };
}

/* Lists the mismatches, starting with those that decide the verdict. */
static void note_mismatches(const struct trying *trying, const struct difference *differences)
{
	const struct replay *replay = trying->replay;
	struct trial *trial = trying->trial;
	autofree struct difference *spread =
		replay->other.data
			? differences_of(&replay->buffers, trying->types, (struct tolerance){ 0 },
					 replay->expected.data, replay->other.data)
			: xcalloc(replay->buffers.count + 1, sizeof *spread);
	drop_mismatches(trial);
	for (enum verdict verdict = trial->verdict; verdict > VERDICT_SAME; verdict--) {
		for (size_t i = 0;
		     i < replay->buffers.count && trial->mismatch_count < MOST_MISMATCHES; i++) {
			struct buffer buffer = replay->buffers.items[i];
			const char *name = formal_of(trying, &buffer)->name;
			if (verdict_of(&buffer, &differences[i]) != verdict)
				continue;
			if (verdict == VERDICT_FAULTED) {
				note_stray_store(trial, &buffer, &differences[i]);
				continue;
			}
			struct mismatch *mismatch =
				APPEND(trial->mismatches, trial->mismatch_count);
			*mismatch = (struct mismatch){ buffer_title(&buffer, name),
						       name ? xstrdup(name) : NULL,
						       buffer,
						       trying->types[i],
						       differences[i],
						       spread[i] };
			mismatch->buffer.variable = NULL;
		}
	}
}

/* Judges one run. The worst verdict of all runs is kept. */
static void judge_memory(const struct trying *trying)
{
	const struct replay *replay = trying->replay;
	enum verdict verdict = VERDICT_SAME;
	autofree struct difference *differences =
		differences_of(&replay->buffers, trying->types, trying->settings->tolerance,
			       replay->expected.data, replay->sandbox.memory.data);
	for (size_t i = 0; i < replay->buffers.count; i++) {
		const struct buffer *buffer = &replay->buffers.items[i];
		if (differences[i].count && !differences[i].beyond && is_skipped(replay, buffer))
			differences[i].beyond = differences[i].count;
		verdict = MAX(verdict, verdict_of(buffer, &differences[i]));
		trying->written[i] = span_around(
			trying->written[i], span_around(buffer->written, differences[i].bytes));
	}
	if (verdict <= trying->trial->verdict)
		return;
	trying->trial->verdict = verdict;
	note_mismatches(trying, differences);
}

static struct error *measure(const struct trying *trying)
{
	const struct buffers *buffers = &trying->replay->buffers;
	struct sandbox_reply reply = { 0 };
	autofree struct span *spans = NULL;
	size_t count = 0;
	for (size_t i = 0; i < buffers->count; i++)
		if (trying->written[i].end && !buffers->items[i].is_output)
			*APPEND(spans, count) =
				(struct span){ buffers->items[i].offset + trying->written[i].start,
					       buffers->items[i].offset + trying->written[i].end };
	struct race race = { spans,
			     count,
			     trying->new_us,
			     trying->settings->timing_ms,
			     trying->settings->least_rounds,
			     trying->limit_ms };
	TRY(speed_measure(trying->replay, &race, &reply, trying->trial->speeds));
	note_failure(trying, &reply);
	return NULL;
}

static struct error *run_and_measure(struct trying *trying)
{
	struct replay *replay = trying->replay;
	struct sandbox_reply reply;
	TRY(replay_revive(replay));
	TRY(replay_load(replay, &replay->sandbox, SLOT_NEW, &trying->kernel,
			&trying->candidate->kernel->object, &reply));
	if (note_failure(trying, &reply))
		return NULL;
	for (int run = 0; run < RUNS; run++) {
		TRY(replay_run(replay, SLOT_NEW, trying->limit_ms, &reply));
		if (note_failure(trying, &reply))
			return NULL;
		trying->new_us = run ? MIN(trying->new_us, reply.elapsed_us) : reply.elapsed_us;
		if (trying->trial->verdict < VERDICT_DIFFERENT)
			judge_memory(trying);
		if (trying->trial->verdict == VERDICT_FAULTED)
			return NULL;
	}
	return measure(trying);
}

static struct error *explain(const struct trying *trying)
{
	struct trial *trial = trying->trial;
	const struct tolerance *tolerance = &trying->settings->tolerance;
	if (trial->verdict == VERDICT_DIFFERENT && !trial->mismatches->type &&
	    (tolerance->rtol || tolerance->atol))
		words_add(&trial->warnings,
			  "nothing tells the type of %s, so the tolerance does not cover it; give "
			  "that with --as, as in --as bf16",
			  trial->mismatches->title);
	if (trial->verdict != VERDICT_FAULTED || trial->is_refused || trial->fault.has_address ||
	    !trying->settings->locates_faults)
		return NULL;
	autofree struct error *err =
		fault_locate(trying->replay, &trying->kernel, trying->candidate->build,
			     trying->candidate->product, &trial->fault);
	if (err)
		words_add(&trial->warnings, "the fault's line and thread are not known: %s",
			  err->message);
	return cancel_check();
}

struct error *trial_run(struct replay *replay, const struct candidate *candidate,
			const struct trial_settings *settings, struct trial *ret)
{
	CLEANUP(trying_free)
	struct trying trying = {
		replay,
		candidate,
		settings,
		ret,
		.types = xcalloc(replay->buffers.count + 1, sizeof(struct datatype *)),
		.written = xcalloc(replay->buffers.count + 1, sizeof(struct span)),
		.limit_ms = settings->limit_ms ? settings->limit_ms : replay_limit_ms(replay)
	};
	ret->launch = replay->capture.kernel.launch;
	ret->bytes = capture_bytes(&replay->capture);
	ret->reason = replay->distrust ? xstrdup(replay->distrust) : NULL;
	TRY(choose_types(&trying));
	autofree struct error *misfit =
		kernel_reshape(&replay->capture.kernel, &replay->old, candidate->kernel,
			       candidate->shape, &trying.kernel);
	if (misfit) {
		struct sandbox_reply reply = { .end = RUN_REFUSED };
		snprintf(reply.text, sizeof reply.text, "%s", misfit->message);
		note_failure(&trying, &reply);
		return NULL;
	}
	TRY(run_and_measure(&trying));
	return explain(&trying);
}
