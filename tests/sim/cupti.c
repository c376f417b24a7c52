/*
 * CUPTI's activity records, which libcupti.so.13 of this folder passes on. As with the real one, a
 * graph that has been launched under it, or a kernel that still runs, does not survive its end. It
 * keeps the driver's callback for tools.
 */
#include "wire/cupti.h"

#include <string.h>

#include "launches.h"
#include "pool.h"

enum { TAKEN = 39, NO_MORE = 12, REFUSED = 999 };

static struct {
	bool is_started, is_subscribed, is_enabled;
	uint32_t epoch;
	cupti_buffer_request *request;
	cupti_buffer_return *done;
	struct cupti_kernel *records; /* under the machine's lock */
	size_t count;
} cupti = { .epoch = 1 };

static uint32_t attribute(CUfunction function, CUfunction_attribute which)
{
	int value = 0;
	cuFuncGetAttribute(&value, which, function);
	return (uint32_t)value;
}

void cupti_note_launch(struct grid *grid, const struct launch *launch)
{
	if (!cupti.is_enabled)
		return;
	struct cupti_kernel *more = realloc(cupti.records, (cupti.count + 1) * sizeof *more);
	if (!more)
		abort();
	cupti.records = more;
	struct cupti_kernel *record = &cupti.records[cupti.count++];
	*record = (struct cupti_kernel){
		CUPTI_KIND_CONCURRENT_KERNEL,
		.registers = (uint16_t)attribute(launch->function, CU_FUNC_ATTRIBUTE_NUM_REGS),
		.start = machine_ns(),
		.device = grid->device,
		.static_shared = attribute(launch->function, CU_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES),
		.dynamic_shared = launch->dynamic_shared,
		.name = strdup(launch->function->name)
	};
	memcpy(record->grid, launch->grid, sizeof record->grid);
	memcpy(record->block, launch->block, sizeof record->block);
	grid->record = cupti.count;
}

void cupti_note_end(const struct grid *grid)
{
	if (grid->record && grid->record <= cupti.count)
		cupti.records[grid->record - 1].end = machine_ns();
}

void cupti_note_graph(uint32_t *epoch)
{
	if (*epoch && *epoch != cupti.epoch)
		misuse("a graph that was launched under a CUPTI that has been finalized");
	if (cupti.is_started)
		*epoch = cupti.epoch;
}

int cuptiSubscribe(void **ret, void (*callback)(void), void *argument)
{
	(void)callback;
	*ret = argument;
	if (cupti.is_subscribed || step_fails("cuptiSubscribe") ||
	    (!tools_belong_to((void *)cuptiFinalize) && !tools_take((void *)cuptiFinalize)))
		return TAKEN;
	cupti.is_started = cupti.is_subscribed = true;
	return 0;
}

int cuptiUnsubscribe(void *subscriber)
{
	(void)subscriber;
	cupti.is_subscribed = false;
	return 0;
}

int cuptiActivityRegisterCallbacks(cupti_buffer_request *request, cupti_buffer_return *done)
{
	cupti.request = request;
	cupti.done = done;
	return 0;
}

static int enable(int kind, bool is_on)
{
	machine_lock();
	cupti.is_enabled = is_on;
	machine_unlock();
	return kind == CUPTI_KIND_CONCURRENT_KERNEL ? 0 : REFUSED;
}

int cuptiActivityEnable(int kind)
{
	return enable(kind, true);
}

int cuptiActivityDisable(int kind)
{
	return enable(kind, false);
}

int cuptiActivityFlushAll(uint32_t flags)
{
	(void)flags;
	machine_lock();
	struct cupti_kernel *records = cupti.records;
	size_t count = cupti.count;
	cupti.records = NULL;
	cupti.count = 0;
	machine_unlock();
	for (size_t done = 0, size, most; done < count; done += most) {
		uint8_t *buffer;
		cupti.request(&buffer, &size, &most);
		most = size / sizeof *records < count - done ? size / sizeof *records
							     : count - done;
		memcpy(buffer, records + done, most * sizeof *records);
		cupti.done(NULL, 0, buffer, size, most * sizeof *records);
	}
	while (count--)
		free((char *)records[count].name);
	free(records);
	return 0;
}

int cuptiActivityGetNextRecord(uint8_t *buffer, size_t used, struct cupti_kernel **record)
{
	*record = *record ? *record + 1 : (struct cupti_kernel *)buffer;
	return (uint8_t *)*record < buffer + used ? 0 : NO_MORE;
}

int cuptiFinalize(void)
{
	machine_lock();
	for (const struct grid *grid = machine->grids; grid < machine->grids + MOST_GRIDS; grid++)
		if (grid->id && grid->record)
			misuse("a kernel that runs while CUPTI is finalized");
	machine_unlock();
	cupti.is_started = cupti.is_subscribed = cupti.is_enabled = false;
	cupti.epoch++;
	return 0;
}
