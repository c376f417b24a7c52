/* The debugger API: the device, its warps and its exceptions. Warp n runs on SM n % SM_COUNT. */
#include <stdio.h>
#include <string.h>

#include "client.h"

enum { MASK_SIZE = 8 };

static CUDBGResult get_sm_count(uint32_t dev, uint32_t *count)
{
	STEP("getNumSMs");
	*count = SM_COUNT;
	return dev < machine->device_count ? CUDBG_SUCCESS : CUDBG_ERROR_INVALID_DEVICE;
}

static CUDBGResult get_sizes(uint32_t dev, CUDBGDeviceInfoSizes *sizes)
{
	STEP("getDeviceInfoSizes");
	*sizes = (CUDBGDeviceInfoSizes){
		.requiredBufferSize = 1 << 16,
		.deviceInfoSize = sizeof(CUDBGDeviceInfo),
		.deviceInfoAttributeSizes = { MASK_SIZE, MASK_SIZE, MASK_SIZE },
		.smInfoSize = sizeof(CUDBGSMInfo),
		.warpInfoSize = sizeof(CUDBGWarpInfo),
		.warpInfoAttributeSizes[CUDBG_WARP_ATTRIBUTE_EXCEPTION] = sizeof(CUDBGException_t),
		.warpInfoAttributeSizes[CUDBG_WARP_ATTRIBUTE_ERRORPC] = sizeof(uint64_t),
		.laneInfoSize = sizeof(CUDBGLaneInfo),
	};
	return dev < machine->device_count ? CUDBG_SUCCESS : CUDBG_ERROR_INVALID_DEVICE;
}

/* Gives the end of what it wrote, which is `start` for an SM without warps. */
static uint8_t *describe_sm(uint32_t dev, uint32_t sm, uint8_t *start)
{
	CUDBGSMInfo info = { 0 };
	uint8_t *out = start + sizeof info;
	for (const struct grid *grid = machine->grids; grid < machine->grids + MOST_GRIDS; grid++) {
		for (uint32_t block = sm; grid->id && grid->device == dev && block < MOST_WARPS;
		     block += SM_COUNT) {
			const struct warp *own = &grid->warps[block];
			if (!own->live)
				continue;
			CUDBGWarpInfo warp = { .gridId = grid->id,
					       .blockIdx = { block_index(grid, own, 0),
							     block_index(grid, own, 1),
							     block_index(grid, own, 2) },
					       .validLanes = 1,
					       .activeLanes = 1 };
			const CUDBGException_t *exception = &grid->warps[block].exception;
			warp.warpAttributeFlags =
				*exception ? 1 << CUDBG_WARP_ATTRIBUTE_EXCEPTION |
						     1 << CUDBG_WARP_ATTRIBUTE_ERRORPC
					   : 0;
			out = mempcpy(mempcpy(out, &warp, sizeof warp), exception,
				      *exception ? sizeof *exception : 0);
			out = mempcpy(out, &own->error_pc, *exception ? sizeof own->error_pc : 0);
			out = mempcpy(out, &grid->warps[block].pc, sizeof(CUDBGLaneInfo));
			info.warpBrokenMask |= own->is_broken ? info.warpValidMask + 1 : 0;
			info.warpValidMask = info.warpValidMask << 1 | 1;
		}
	}
	memcpy(start, &info, sizeof info);
	return info.warpValidMask ? out : start;
}

struct warp *client_find_warp(uint32_t dev, uint32_t sm, uint32_t slot, const struct grid **ret)
{
	for (struct grid *grid = machine->grids;
	     machine->suspended[dev] && grid < machine->grids + MOST_GRIDS; grid++) {
		*ret = grid;
		for (uint32_t block = sm; grid->id && grid->device == dev && block < MOST_WARPS;
		     block += SM_COUNT)
			if (grid->warps[block].live && !slot--)
				return &grid->warps[block];
	}
	return NULL;
}

static CUDBGResult get_info(uint32_t dev, CUDBGDeviceInfoQueryType_t type, void *buffer,
			    uint32_t length, uint32_t *used)
{
	STEP("getDeviceInfo");
	if (!machine->suspended[dev] || length < 1 << 16)
		return machine->suspended[dev] ? CUDBG_ERROR_BUFFER_TOO_SMALL
					       : CUDBG_ERROR_RUNNING_DEVICE;
	/* Nothing has changed since the last query, and that is all that it tells. */
	bool again = atomic_exchange(&machine->described[dev], true);
	CUDBGDeviceInfo info = { again ? CUDBG_RESPONSE_TYPE_UPDATE : type,
				 1 << CUDBG_DEVICE_ATTRIBUTE_SM_ACTIVE_MASK };
	uint8_t *mask = mempcpy(buffer, &info, sizeof info), *out = mask + MASK_SIZE;
	memset(mask, 0, MASK_SIZE);
	machine_lock();
	for (uint32_t sm = 0; sm < SM_COUNT && !again; sm++) {
		uint8_t *end = describe_sm(dev, sm, out);
		*mask |= (uint8_t)((end != out) << sm);
		out = end;
	}
	machine_unlock();
	*used = (uint32_t)(out - (uint8_t *)buffer);
	return CUDBG_SUCCESS;
}

static CUDBGResult read_exception_state(uint32_t dev, uint64_t *mask, uint32_t words)
{
	memset(mask, 0, words * sizeof *mask);
	if (machine->fault.exception && (!machine->fault.shown_to || machine->fault.survived))
		machine->fault.shown_to = machine->session;
	*mask = machine->fault.shown_to == machine->session && machine->fault.device == dev;
	return CUDBG_SUCCESS;
}

static CUDBGResult read_sm_exception(uint32_t dev, uint32_t sm, CUDBGException_t *exception,
				     uint64_t *pc, bool *valid)
{
	*exception = machine->fault.exception;
	*pc = machine->fault.pc;
	*valid = machine->fault.device == dev && sm == 0 && *pc;
	return CUDBG_SUCCESS;
}

static CUDBGResult get_grid(uint32_t dev, uint64_t id, CUDBGGridInfo120 *info)
{
	for (const struct grid *grid = machine->grids; grid < machine->grids + MOST_GRIDS; grid++) {
		if (grid->id == id && grid->device == dev) {
			*info = (CUDBGGridInfo120){ dev, id, .functionEntry = grid->entry,
						    .gridDim = { grid->size[0], grid->size[1],
								 grid->size[2] },
						    .blockDim = { 1, 1, 1 } };
			return CUDBG_SUCCESS;
		}
	}
	return CUDBG_ERROR_INVALID_GRID;
}

static CUDBGResult get_sm_type(uint32_t dev, char *name, uint32_t size)
{
	snprintf(name, size, "sm_90");
	return dev < machine->device_count ? CUDBG_SUCCESS : CUDBG_ERROR_INVALID_DEVICE;
}

void client_state_fill(struct CUDBGAPI_st *api)
{
	api->getSmType = get_sm_type;
	api->getGridInfo120 = get_grid;
	api->getNumSMs = get_sm_count;
	api->getDeviceInfoSizes = get_sizes;
	api->getDeviceInfo = get_info;
	api->readDeviceExceptionState = read_exception_state;
	api->readSmException = read_sm_exception;
}
