/* kernel.try with a sweep. Each combination, and the final change, is a nested kernel.try call. */
#include "compiler/sweep.h"

#include "base/cancel.h"
#include "compiler/python_text.h"
#include "methods/trials.h"
#include "sass/parallel.h"

enum { MOST_COMPILERS = 8 };

struct sweeping {
	struct call *call;
	struct trial_share *share;
	struct sweep sweep;
	json_t *params; /* the parameters that all combinations share */
	struct row {
		json_t *result;
		struct error *error;
	} * rows;
	atomic_size_t next;
};

static void sweeping_free(struct sweeping *sweeping)
{
	for (size_t i = 0; sweeping->rows && i < sweeping->sweep.combinations; i++) {
		json_decref(sweeping->rows[i].result);
		free(sweeping->rows[i].error);
	}
	free(sweeping->rows);
	json_decref(sweeping->params);
	sweep_free(&sweeping->sweep);
}

/* Runs a nested call, and consumes the parameters. */
static struct error *run(const struct sweeping *sweeping, enum method_id id, json_t *params,
			 json_t **ret)
{
	struct call call = { .params = params, .share = sweeping->share };
	if (sweeping->call->target)
		json_object_set_new(params, "pid", json_integer(sweeping->call->target->pid));
	struct error *err = sweeping->call->run(&call, &methods[id]);
	if (!err && ret)
		*ret = TAKE(call.result);
	json_decref(call.result);
	json_decref(params);
	return err;
}

/*
 * Makes the parameters for one combination. The values are substituted into the shape, except for
 * Triton, whose front end does that itself.
 */
static json_t *params_for(const struct sweeping *sweeping, size_t combination)
{
	const struct sweep *sweep = &sweeping->sweep;
	bool is_triton = is_python(param_string(sweeping->call, "path"));
	const char *key = is_triton ? "set" : "flags";
	json_t *params = json_deep_copy(sweeping->params);
	if (!json_is_array(json_object_get(params, key)))
		json_object_set_new(params, key, json_array());
	for (size_t i = 0; i < sweep->axis_count; i++)
		json_array_append_new(json_object_get(params, key),
				      json_sprintf("%s%s=%s", is_triton ? "" : "-D",
						   sweep->axes[i].name,
						   sweep_value(sweep, combination, i)));
	for (size_t i = 0; !is_triton && i < SHAPE_PARTS; i++) {
		const char *given = json_string_value(json_object_get(params, shape_part_names[i]));
		autofree char *text = given ? sweep_substitute(sweep, combination, given) : NULL;
		if (text)
			json_object_set_new(params, shape_part_names[i], json_string(text));
	}
	return params;
}

static struct error *try_combinations(void *context, size_t thread)
{
	struct sweeping *sweeping = context;
	(void)thread;
	for (size_t i;
	     !cancel_requested() && (i = sweeping->next++) < sweeping->sweep.combinations;)
		sweeping->rows[i].error = run(sweeping, METHOD_try, params_for(sweeping, i),
					      &sweeping->rows[i].result);
	return cancel_check();
}

static enum verdict verdict_of(const struct row *row)
{
	enum verdict verdict = VERDICT_HUNG;
	while (verdict && strcmp(verdict_names[verdict], text_of(row->result, "verdict")) != 0)
		verdict--;
	return verdict;
}

/* The warm times of the first kernel that has any. */
static json_t *speed_of(const struct row *row)
{
	json_t *trial;
	size_t i;
	json_array_foreach (json_object_get(row->result, "trials"), i, trial)
		if (json_is_object(json_object_get(trial, "warm")))
			return json_object_get(trial, "warm");
	return NULL;
}

/*
 * Finds the fastest correct combination, or else the one with the best verdict. NULL if none has
 * run.
 */
static const struct row *find_best(const struct sweeping *sweeping)
{
	const struct row *best = NULL;
	double least = 0;
	for (const struct row *row = sweeping->rows;
	     row < sweeping->rows + sweeping->sweep.combinations; row++) {
		if (!verdict_of(row))
			continue;
		double ratio = json_number_value(json_object_get(speed_of(row), "ratio"));
		int order = best ? (int)MAX(verdict_of(row), VERDICT_WITHIN_TOLERANCE) -
					    (int)MAX(verdict_of(best), VERDICT_WITHIN_TOLERANCE)
				 : -1;
		if (order < 0 || (!order && ratio < least)) {
			best = row;
			least = ratio;
		}
	}
	return best;
}

static json_t *json_settings(const struct sweep *sweep, size_t combination)
{
	json_t *settings = json_object();
	for (size_t i = 0; i < sweep->axis_count; i++)
		json_object_set_new(settings, sweep->axes[i].name,
				    json_string(sweep_value(sweep, combination, i)));
	return settings;
}

static json_t *json_table(const struct sweeping *sweeping)
{
	json_t *table = json_array();
	for (size_t i = 0; i < sweeping->sweep.combinations; i++) {
		const struct row *row = &sweeping->rows[i];
		json_array_append_new(
			table,
			json_pack("{so ss sO? so?}", "settings", json_settings(&sweeping->sweep, i),
				  "verdict", verdict_names[verdict_of(row)], "trials",
				  json_object_get(row->result, "trials"), "error",
				  row->error ? json_one_line(row->error->message) : NULL));
	}
	return table;
}

/* Applying the earlier replacement again supersedes the new one. */
static struct error *take_back(const struct sweeping *sweeping, json_t *ids, json_t *earlier)
{
	struct cancel_token *token = TAKE(cancel_token);
	struct error *err =
		earlier ? run(sweeping, METHOD_apply, json_pack("{sO}", "patches", earlier), NULL)
			: run(sweeping, METHOD_revert, json_pack("{sO}", "ids", ids), NULL);
	cancel_token = token;
	return error_prefix(
		err, "patch %" JSON_INTEGER_FORMAT " was not confirmed, and is still in place: ",
		json_integer_value(json_array_get(ids, 0)));
}

/*
 * Times the applied change in the program, and reverts it if it is slower or cannot be timed. Of
 * several copies of the kernel, the first that can be timed decides.
 */
static struct error *confirm(const struct sweeping *sweeping, json_t *earlier)
{
	json_t *result = sweeping->call->result, *item, *comparison = NULL;
	autojson json_t *ids = json_array();
	autofree struct error *err = NULL;
	size_t i;
	json_array_foreach (json_object_get(result, "replacements"), i, item)
		if (json_is_integer(json_object_get(item, "patch")))
			json_array_append(ids, json_object_get(item, "patch"));
	for (i = 0; !comparison && i < json_array_size(ids); i++)
		err = error_first(err, run(sweeping, METHOD_compare,
					   json_pack("{sO}", "patch", json_array_get(ids, i)),
					   &comparison));
	if (comparison)
		json_object_set_new(result, "comparison", comparison);
	if (!json_array_size(ids) ||
	    (comparison && strcmp(text_of(comparison, "verdict"), "slower") != 0))
		return NULL;
	TRY(take_back(sweeping, ids, earlier));
	json_array_foreach (json_object_get(result, "replacements"), i, item)
		json_object_set(item, "patch", json_null());
	json_array_clear(json_object_get(result, "superseded"));
	json_object_set(result, "applied", json_false());
	add_warning(result, "the change was taken back, since %s%s",
		    comparison ? "it is slower in the program"
			       : "the program could not confirm it: ",
		    comparison ? "" : err->message);
	return cancel_check();
}

static struct error *apply_best(const struct sweeping *sweeping, const struct row *best)
{
	struct call *call = sweeping->call;
	autojson json_t *earlier = NULL;
	json_t *applied = NULL;
	if (verdict_of(best) >= VERDICT_DIFFERENT ||
	    strcmp(text_of(speed_of(best), "verdict"), "faster") != 0) {
		add_warning(call->result,
			    "nothing was applied, since no combination is both right and faster");
		return NULL;
	}
	uint32_t superseded = sweeping->share->superseded;
	if (superseded)
		TRY(run(sweeping, METHOD_export,
			json_pack("{s[i] sb}", "ids", superseded, "tentative", true), &earlier));
	json_t *params = params_for(sweeping, (size_t)(best - sweeping->rows));
	json_object_set(params, "apply", json_true());
	TRY(run(sweeping, METHOD_try, params, &applied));
	json_object_set(applied, "sweep", json_object_get(call->result, "sweep"));
	json_object_set(applied, "best", json_object_get(call->result, "best"));
	json_decref(call->result);
	call->result = applied;
	return confirm(sweeping, earlier);
}

struct error *call_sweep(struct call *call, struct trial_share *share)
{
	CLEANUP(sweeping_free)
	struct sweeping sweeping = { call, share, .params = json_deep_copy(call->params) };
	TRY(sweep_parse(param_string(call, "sweep"), &sweeping.sweep));
	size_t count = sweeping.sweep.combinations;
	json_object_del(sweeping.params, "sweep");
	json_object_del(sweeping.params, "apply");
	sweeping.rows = xcalloc(count, sizeof *sweeping.rows);
	share->is_in_table = true;
	if (call->target) {
		TRY(call_open_request(call));
		lock_release(&call->request.lock);
	}
	TRY(parallel_run(try_combinations, &sweeping,
			 MIN(count, MIN(parallel_cores(), MOST_COMPILERS))));
	const struct row *best = find_best(&sweeping);
	if (!best)
		return TAKE(sweeping.rows->error);
	call->result = json_deep_copy(best->result);
	json_object_set_new(call->result, "sweep", json_table(&sweeping));
	if (verdict_of(best) < VERDICT_DIFFERENT)
		json_object_set_new(call->result, "best",
				    json_settings(&sweeping.sweep, (size_t)(best - sweeping.rows)));
	return param_bool(call, "apply") ? apply_best(&sweeping, best) : NULL;
}
