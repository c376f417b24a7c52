#include "worker/calls.h"

#include <cuda.h>

#include "worker/session.h"

enum { CALL_TIMEOUT_MS = 5000 };

static void nothing(void)
{
}

struct error *series_run(struct series *series, struct remote_call call)
{
	CLEANUP(borrow_return) struct loan loan = { 0 };
	call.block = series->block;
	call.block_size = series->block_size;
	call.thread = series->thread;
	TRY(borrow_call(&session.process, &call, CALL_TIMEOUT_MS, nothing, &loan));
	series->thread = loan.thread;
	return NULL;
}

struct error *series_call(struct series *series, const char *name, struct remote_call call)
{
	call.function = process_symbol(&session.process, name);
	return series_run(series, call);
}

struct error *calls_find_ordinal(uint32_t device, int *ret)
{
	const struct pci_place *place = &session.status->pci[device % WIRE_MAX_DEVICES];
	int count = 0;
	struct pci_place seen = { 0 };
	struct series asking = { &seen, sizeof seen };
	TRY(CALL((&(struct series){ &count, sizeof count }), "cuDeviceGetCount", 1, 0));
	for (*ret = 0; *ret < count; ++*ret) {
		TRY(CALL(&asking, "cuDeviceGetAttribute", 1, offsetof(struct pci_place, bus),
			 CU_DEVICE_ATTRIBUTE_PCI_BUS_ID, (uint64_t)*ret));
		TRY(CALL(&asking, "cuDeviceGetAttribute", 1, offsetof(struct pci_place, device),
			 CU_DEVICE_ATTRIBUTE_PCI_DEVICE_ID, (uint64_t)*ret));
		if (count == 1 || (seen.bus == place->bus && seen.device == place->device))
			return NULL;
	}
	return error_new(ERR_DRIVER, "the program does not list GPU %u; please report this",
			 device);
}
