#include "timer/pace.h"

#include "backend/hooks.h"
#include "engine/redirects.h"

enum { STRETCH_MS = 100, NAP_MS = 5, WARM_UPS = 2 };

/* When the work that had been launched up to some moment was seen to end. */
struct milestone {
	uint64_t launches, own;
	double at_ms;
};

static struct error *count(const struct timer *timer, struct milestone *ret, struct code_unit *unit)
{
	struct program *program = timer->recorder.lock->program;
	TRY(timer_check(timer));
	program_count_launches(program);
	const struct function *kernel = catalog_at(&program->catalog, timer->site.address);
	*ret = (struct milestone){ 0, kernel->launches };
	*unit = function_unit(kernel);
	for (size_t i = 0; i < program->catalog.loaded_count; i++)
		ret->launches += program->catalog.loaded[i]->launches;
	return NULL;
}

/* Waits for the queued work, and notes when it ended. The time is 0 if the work does not end. */
static struct error *reach(const struct timer *timer, const struct code_unit *unit,
			   struct milestone *milestone)
{
	autofree struct error *err =
		hooks_await_work(timer->recorder.live, unit, timer->options.timeout_ms);
	milestone->at_ms = err ? 0 : now_ms();
	return err && err->code != ERR_TIMEOUT ? TAKE(err) : NULL;
}

/* Naps until the kernel has been launched again, or for the timer's timeout. */
static struct error *move_on(const struct timer *timer, double nap_ms, struct milestone *milestone,
			     struct code_unit *unit, bool *has_moved)
{
	uint64_t before = milestone->own;
	double until_ms = now_ms() + timer->options.timeout_ms;
	do {
		TRY(recorder_nap(&timer->recorder, nap_ms));
		TRY(count(timer, milestone, unit));
	} while (milestone->own == before && now_ms() < until_ms);
	*has_moved = milestone->own > before;
	return NULL;
}

struct error *pace_measure(const struct timer *timer, double *ret)
{
	struct milestone first, last;
	struct code_unit unit;
	bool has_moved = true;
	*ret = 0;
	if (timer_has_probes(timer))
		return NULL;
	TRY(count(timer, &first, &unit));
	/* The first launch after a switch may have a graph to rebuild. */
	for (int i = 0; has_moved && i < WARM_UPS; i++)
		TRY(move_on(timer, NAP_MS, &first, &unit, &has_moved));
	if (has_moved)
		TRY(reach(timer, &unit, &first));
	if (!first.at_ms)
		return NULL;
	last = first;
	TRY(move_on(timer, STRETCH_MS, &last, &unit, &has_moved));
	TRY(reach(timer, &unit, &last));
	if (last.at_ms && has_moved && last.launches > first.launches)
		*ret = (double)(last.launches - first.launches) * 1000 / (last.at_ms - first.at_ms);
	return NULL;
}
