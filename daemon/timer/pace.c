#include "timer/pace.h"

#include "backend/hooks.h"
#include "engine/redirects.h"

enum { STRETCH_MS = 100 };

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

/* Leaves the time 0 if the work does not end. */
static struct error *reach(const struct timer *timer, const struct code_unit *unit,
			   struct milestone *milestone)
{
	autofree struct error *err =
		hooks_await_work(timer->recorder.live, unit, timer->options.timeout_ms);
	milestone->at_ms = err ? 0 : now_ms();
	return err && err->code != ERR_TIMEOUT ? TAKE(err) : NULL;
}

struct error *pace_measure(const struct timer *timer, double *ret)
{
	struct milestone first, last;
	struct code_unit unit;
	*ret = 0;
	if (timer_has_probes(timer))
		return NULL;
	TRY(count(timer, &first, &unit));
	TRY(reach(timer, &unit, &first));
	if (!first.at_ms)
		return NULL;
	do {
		TRY(recorder_nap(&timer->recorder, STRETCH_MS));
		TRY(count(timer, &last, &unit));
	} while (last.own == first.own && now_ms() < first.at_ms + timer->options.timeout_ms);
	TRY(reach(timer, &unit, &last));
	if (last.at_ms && last.own > first.own && last.launches > first.launches)
		*ret = (double)(last.launches - first.launches) * 1000 / (last.at_ms - first.at_ms);
	return NULL;
}
