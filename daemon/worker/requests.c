#include "worker/requests.h"

#include <math.h>

#include "worker/arena.h"
#include "worker/checks.h"
#include "worker/context.h"
#include "worker/gpus.h"
#include "worker/health.h"
#include "worker/hold.h"
#include "worker/inject.h"
#include "worker/launch.h"
#include "worker/libcuda.h"
#include "worker/memory.h"
#include "worker/resident.h"
#include "worker/session.h"
#include "worker/subscriber.h"
#include "worker/transaction.h"
#include "worker/warps.h"

/* How long a suspension waits for the request that is to share it. */
enum { SHARED_SUSPENSION_MS = 20 };
/* How long a series of reads may keep the GPU suspended at a stretch. */
enum { SERIES_MS = 200 };
/* How long the GPU stays suspended after a look at the warps, for the command's next request. */
enum { LOOK_MS = 200 };
/* How long the debugger waits for the next request of a command, should the daemon stand still. */
enum { COMMAND_PATIENCE_MS = 30000 };
/* A grid that is still there after this long counts as one that keeps running. */
enum { SURVEY_MS = 100 };

static struct error *too_large(void)
{
	return error_new(ERR_LIMIT,
			 "the code is larger than the %zu MiB that cudalive can handle at once",
			 WIRE_DATA_SIZE >> 20);
}

static bool any_module_is_outdated(void)
{
	session_serve_events();
	for (size_t i = 0; i < session.module_count; i++)
		if (module_is_outdated(&session.modules[i]))
			return true;
	return false;
}

static struct error *serve_begin(const struct job *job)
{
	if (any_module_is_outdated() && !session.trapped)
		TRY(session_release());
	TRY(session_acquire());
	session_serve_events();
	TRY(gpus_match());
	if (session.dead)
		free(health_ask());
	struct module_info *list = (void *)job->data;
	for (size_t i = 0; i < session.module_count; i++) {
		list[i] = session.modules[i].info;
		list[i].device = session_ordinal(list[i].device);
	}
	job->reply->count = session.module_count;
	return NULL;
}

static struct error *serve_image(const struct job *job)
{
	const struct module *module;
	TRY(session_find_module(job->request->unit.module, &module));
	if (module->size > WIRE_DATA_SIZE)
		return too_large();
	job->reply->count = module->size;
	CUDBGElfImageType type = job->request->relocated ? CUDBG_ELF_IMAGE_TYPE_RELOCATED
							 : CUDBG_ELF_IMAGE_TYPE_NONRELOCATED;
	CUDBGResult result = session.api->getElfImageByHandle(module->info.device, module->handle,
							      type, job->data, module->size);
	session_serve_events();
	TRY(session_find_module(job->request->unit.module, &module));
	if (job->request->relocated && module_is_outdated(module))
		return error_new(
			ERR_BUSY,
			"the program keeps loading kernels; try again once it has warmed up");
	return api_error(result, "getElfImageByHandle");
}

static struct error *read_as_loaded(uint32_t device, const struct code_unit *unit, void *code)
{
	CUDBGResult result =
		session.api->readCodeMemory(device, unit->address, code, (uint32_t)unit->size);
	/* The API's contract lets a driver insist on a suspension. */
	if (result == CUDBG_ERROR_RUNNING_DEVICE) {
		TRY(session_suspend());
		result = session.api->readCodeMemory(device, unit->address, code,
						     (uint32_t)unit->size);
	}
	return api_error(result, "readCodeMemory");
}

static struct error *serve_read(const struct job *job)
{
	const struct code_unit *unit = &job->request->unit;
	const struct module *module;
	TRY(session_find_module(unit->module, &module));
	if (unit->size > WIRE_DATA_SIZE)
		return too_large();
	if (job->request->source == CODE_AS_LOADED)
		return read_as_loaded(module->info.device, unit, job->data);
	if (!resident_known(unit)) {
		TRY(session_suspend());
		TRY(resident_learn(unit));
	}
	TRY(resident_read(unit, 0, job->data, unit->size));
	if (job->request->source == CODE_RESIDENT_FOR_WRITE)
		job->deadlines->resume_at = now_ms() + SHARED_SUSPENSION_MS;
	if (job->request->source == CODE_RESIDENT_IN_SERIES)
		job->deadlines->resume_at =
			MIN(now_ms() + SHARED_SUSPENSION_MS, session.suspended_at + SERIES_MS);
	return NULL;
}

static struct error *serve_commit(const struct job *job)
{
	const struct wire_request *request = job->request;
	const struct gate *gates = (void *)job->data;
	const struct wire_write *given = (const void *)(gates + request->gate_count);
	const struct span *spans = (const void *)(given + request->count);
	autofree struct arena_write *extra =
		xmemdup(spans + request->span_count, request->arena_count * sizeof *extra);
	const uint8_t *bytes = (const uint8_t *)(spans + request->span_count) +
			       request->arena_count * sizeof *extra;
	autofree struct code_write *writes = xcalloc(request->count, sizeof *writes);
	for (size_t i = 0; i < request->count; i++) {
		writes[i] = (struct code_write){ given[i].unit, given[i].offset, given[i].size,
						 bytes, bytes + given[i].size };
		bytes += 2 * given[i].size;
	}
	for (size_t i = 0; i < request->arena_count; bytes += extra[i++].size)
		extra[i].bytes = bytes;
	struct commit commit = { writes,
				 request->count,
				 spans,
				 request->span_count,
				 request->timeout_ms,
				 request->unsuspended,
				 extra,
				 request->arena_count,
				 gates,
				 request->gate_count,
				 request->drain };
	return transaction_run(&commit, job->wanted, &job->reply->commit);
}

static struct error *serve_flush(const struct job *job)
{
	/* A GPU that has faulted takes 5 s to be suspended again, so it stays as it is. */
	if (!session.trapped)
		TRY(session_resume());
	double start = now_ms();
	TRY(session_suspend());
	if (!session.trapped)
		TRY(session_resume());
	job->reply->elapsed_ms = now_ms() - start;
	return NULL;
}

/* Keeps only the grids that are still there after the GPU has run for `run_ms`. */
static struct error *keep_lasting(struct running_grid *grids, size_t *count, double run_ms)
{
	autofree struct running_grid *later = NULL;
	size_t later_count, kept = 0;
	TRY(session_resume());
	session_serve_events_for(run_ms);
	TRY(session_suspend());
	TRY(warps_list_grids(&later, &later_count));
	for (size_t i = 0; i < *count; i++)
		for (size_t j = 0; j < later_count; j++)
			if (grids[i].id == later[j].id && grids[i].device == later[j].device)
				grids[kept++] = later[j];
	*count = kept;
	return NULL;
}

static struct error *serve_survey(const struct job *job)
{
	autofree struct running_grid *grids = NULL;
	size_t count;
	TRY(session_suspend());
	TRY(warps_list_grids(&grids, &count));
	if (session.trapped)
		count = 0;
	/* A short look first spares most programs the long one. */
	if (count)
		TRY(keep_lasting(grids, &count, 1));
	if (count)
		TRY(keep_lasting(grids, &count, SURVEY_MS));
	if (count)
		memcpy(job->data, grids, count * sizeof *grids);
	job->reply->count = count;
	/* Scripts follow a survey with a write at once, which can share this suspension. */
	job->deadlines->resume_at = now_ms() + SHARED_SUSPENSION_MS;
	return NULL;
}

static struct error *serve_look(const struct job *job)
{
	const struct wire_request *request = job->request;
	struct launch_info *launch = (void *)job->data;
	if (request->op == WIRE_ACCESS)
		return memory_access(&request->access, job->data);
	if (request->op == WIRE_LAUNCH)
		return launch_catch(&request->launch, job->wanted, launch, (uint8_t *)(launch + 1));
	/* Resume first, since a repeated request wants a later view of the warps. */
	if (!session.trapped)
		TRY(session_resume());
	TRY(session_suspend());
	return warps_list((void *)job->data, &job->reply->count);
}

static struct error *look_and_stay(const struct job *job)
{
	struct error *err = serve_look(job);
	job->deadlines->resume_at = now_ms() + LOOK_MS;
	job->deadlines->looked = true;
	return err;
}

static struct error *serve_attached(const struct job *job)
{
	if (!session.attached)
		return error_new(
			ERR_TIMEOUT,
			"the debugger was released in the middle of the command; try again");
	switch (job->request->op) {
	case WIRE_IMAGE:
		return serve_image(job);
	case WIRE_READ:
		return serve_read(job);
	case WIRE_COMMIT:
		return serve_commit(job);
	case WIRE_FLUSH:
		return serve_flush(job);
	case WIRE_FIND_FAULT:
		TRY(serve_flush(job));
		return session.trapped ? NULL : health_ask();
	case WIRE_SURVEY:
		return serve_survey(job);
	case WIRE_VISIT:
		return context_visit(job->request->device,
				     &(struct bytes){ job->data, job->request->count },
				     (char *)job->data + job->request->count, &job->reply->count);
	case WIRE_WARPS:
	case WIRE_LAUNCH:
	case WIRE_ACCESS:
		return look_and_stay(job);
	case WIRE_OWNS:
		TRY(session_suspend());
		job->reply->count = arena_is_ours(&job->request->arena);
		job->deadlines->resume_at = now_ms() + SHARED_SUSPENSION_MS;
		return NULL;
	default:
		return error_new(ERR_INTERNAL,
				 "the worker got an unknown request; please report this");
	}
}

struct error *request_serve(const struct job *job)
{
	const struct wire_request *request = job->request;
	struct error *err = NULL;
	if (request->version != WIRE_VERSION)
		return error_new(ERR_NO_TOOL, "cudalived and its worker are from different "
					      "releases; run cudaliv shutdown and try again");
	switch (request->op) {
	case WIRE_DIAGNOSE:
		job->reply->count = checks_diagnose(request->pid, (void *)job->data);
		return NULL;
	case WIRE_OPEN:
		TRY(checks_admit(&session.process, request->pid, request->start_time));
		session.status->libcuda = session.process.libcuda;
		return gpus_list();
	case WIRE_END:
		job->deadlines->in_command = false;
		/*
		 * During a wait for a fault, commands come more often than the fault checks, and
		 * must not keep postponing them.
		 */
		if (!session.is_catching)
			job->deadlines->look_at = now_ms() + FAULT_WATCH_MS;
		/* Resume now, or a script that keeps looking would never let the program run. */
		if (job->deadlines->looked)
			job->deadlines->resume_at = 0;
		job->deadlines->looked = false;
		job->deadlines->release_at =
			request->linger_ms < 0 ? INFINITY : now_ms() + request->linger_ms;
		return NULL;
	case WIRE_RELEASE:
		job->deadlines->release_at = 0;
		return session_release();
	case WIRE_EXCHANGE:
		return arena_exchange(&request->arena, &request->access, job->data);
	case WIRE_INJECT:
		TRY(session_release());
		return inject_agent((char *)job->data, &job->reply->count);
	case WIRE_CATCH:
		session.is_catching = request->count;
		return NULL;
	case WIRE_SUBSCRIBER:
		job->reply->count = subscriber_address(&session.process);
		return NULL;
	case WIRE_ARCH:
		TRY(session_release());
		return gpus_ask_arch(&job->reply->count);
	case WIRE_BEGIN:
		job->deadlines->in_command = true;
		err = serve_begin(job);
		break;
	case WIRE_ALLOCATE:
		job->reply->arena = request->arena;
		return arena_allocate(&job->reply->arena);
	default:
		err = serve_attached(job);
		break;
	}
	job->deadlines->release_at = now_ms() + COMMAND_PATIENCE_MS;
	return err;
}
