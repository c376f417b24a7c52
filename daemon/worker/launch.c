#include "worker/launch.h"

#include "wire/errors.h"
#include "worker/hold.h"
#include "worker/libcuda.h"
#include "worker/resident.h"
#include "worker/session.h"
#include "worker/timeout.h"
#include "worker/warps.h"

enum { ATTEMPTS = 3, FIRST_PAUSE_MS = 4, LONGEST_PAUSE_MS = 100 };

struct watch {
	const struct launch_query *query;
	struct launch_info found;
	struct thread last; /* once the launch is found, one of its threads */
};

static void take_thread(void *context, const struct thread *thread)
{
	struct watch *watch = context;
	if (watch->found.entry ||
	    (thread->grid == watch->last.grid && thread->device == watch->last.device))
		return;
	struct launch_info launch = warps_describe_launch(thread->device, thread->grid);
	watch->last = *thread;
	if (launch.entry == watch->query->kernel.address)
		watch->found = launch;
}

static struct error *look(struct watch *watch)
{
	TRY(session_suspend());
	session_serve_events();
	watch->last = (struct thread){ .device = WIRE_MAX_DEVICES };
	return warps_walk(take_thread, watch);
}

static struct error *await(struct watch *watch, bool (*wanted)(void))
{
	struct timeout timeout = timeout_for(0, watch->query->timeout_ms);
	for (int pause = FIRST_PAUSE_MS; !watch->found.entry;
	     pause = MIN(2 * pause, LONGEST_PAUSE_MS)) {
		if (timeout_is_over(&timeout) || !wanted())
			return no_launch_error(watch->query->timeout_ms);
		TRY(session_check_healthy());
		TRY(session_resume());
		session_serve_events_for(pause);
		TRY(look(watch));
	}
	watch->found.caught = true;
	return NULL;
}

static struct error *put_back(const struct code_unit *kernel, const uint8_t *entry)
{
	const struct module *module;
	TRY(session_suspend_to_put_back());
	autofree struct error *gone = session_find_module(kernel->module, &module);
	return gone ? NULL : resident_put(kernel, 0, entry, INSTRUCTION_SIZE);
}

static struct error *await_at_entry(struct watch *watch, bool (*wanted)(void))
{
	const struct code_unit *kernel = &watch->query->kernel;
	uint8_t entry[INSTRUCTION_SIZE];
	TRY(session_check_healthy());
	TRY(resident_learn(kernel));
	TRY(resident_read(kernel, 0, entry, sizeof entry));
	struct error *err = resident_put(kernel, 0, watch->query->wait_here, sizeof entry);
	if (!err)
		err = await(watch, wanted);
	struct error *stuck = put_back(kernel, entry);
	for (int attempt = 1; stuck && attempt < ATTEMPTS; attempt++) {
		free(stuck);
		stuck = put_back(kernel, entry);
	}
	if (stuck)
		stuck->code = ERR_STATE_UNKNOWN;
	return error_first(error_prefix(stuck, "the kernel's launches may still be held up: "),
			   err);
}

static uint32_t shared_size_of(const struct thread *thread)
{
	struct api_version version;
	CUDBGWarpResources resources;
	autofree struct error *unknown = libcuda_api_version(&version);
	if (unknown || version.revision < WARP_RESOURCES_REVISION ||
	    session.api->readWarpResources(thread->device, thread->sm, thread->slot, &resources))
		return 0;
	return resources.sharedMemSize;
}

struct error *launch_catch(const struct launch_query *query, bool (*wanted)(void),
			   struct launch_info *ret, uint8_t *parameters)
{
	struct watch watch = { query };
	const struct thread *thread = &watch.last;
	uint64_t bank;
	uint32_t bank_size;
	TRY(look(&watch));
	if (!watch.found.entry)
		TRY(await_at_entry(&watch, wanted));
	*ret = watch.found;
	if (!query->size) {
		ret->shared_size = shared_size_of(thread);
		return NULL;
	}
	/* The driver may lack the address of a launch's constant banks. */
	if (!session.api->getConstBankAddress(ret->device, ret->grid, 0, &bank, &bank_size) &&
	    !session.api->readGlobalMemory(bank + query->offset, parameters, query->size))
		return NULL;
	return api_error(session.api->readParamMemory(thread->device, thread->sm, thread->slot,
						      query->offset, parameters, query->size),
			 "readParamMemory");
}
