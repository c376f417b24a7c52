/* The debugger API: global memory, and what a warp has. */
#include <string.h>

#include "client.h"

static CUDBGResult check_global(uint64_t address, uint32_t size)
{
	const struct region *region = machine_region(address, size);
	if (machine_reaches_host(address, size))
		return CUDBG_ERROR_ADDRESS_NOT_IN_DEVICE_MEM;
	return region && region->kind == REGION_DATA ? CUDBG_SUCCESS
						     : CUDBG_ERROR_INVALID_MEMORY_ACCESS;
}

static CUDBGResult read_global(uint64_t addr, void *buf, uint32_t sz)
{
	STEP("readGlobalMemory");
	if (!check_global(addr, sz))
		memcpy(buf, machine_bytes(addr), sz);
	return check_global(addr, sz);
}

static CUDBGResult write_global(uint64_t addr, const void *buf, uint32_t sz)
{
	STEP("writeGlobalMemory");
	if (!check_global(addr, sz))
		memcpy(machine_bytes(addr), buf, sz);
	return check_global(addr, sz);
}

static CUDBGResult get_host_address(uint32_t dev, uint64_t address, uint64_t *host)
{
	*host = address;
	return dev < machine->device_count ? CUDBG_SUCCESS : CUDBG_ERROR_INVALID_DEVICE;
}

/* Begins a call about one warp, and `fits` is about that. */
#define FIND_WARP(name, fits)                                                                      \
	STEP(name);                                                                                \
	const struct grid *grid;                                                                   \
	struct warp *warp = client_find_warp(dev, sm, wp, &grid);                                  \
	if (!warp || !(fits))                                                                      \
	return warp ? CUDBG_ERROR_INVALID_ARGS : CUDBG_ERROR_INVALID_WARP

static CUDBGResult read_resources(uint32_t dev, uint32_t sm, uint32_t wp, CUDBGWarpResources *ret)
{
	FIND_WARP("readWarpResources", ret);
	*ret = (CUDBGWarpResources){ grid->shared_size, grid->registers };
	return CUDBG_SUCCESS;
}

static CUDBGResult read_parameters(uint32_t dev, uint32_t sm, uint32_t wp, uint64_t addr, void *buf,
				   uint32_t sz)
{
	FIND_WARP("readParamMemory", addr + sz <= BANK_SIZE);
	memcpy(buf, grid->bank + addr, sz);
	return CUDBG_SUCCESS;
}

static CUDBGResult get_bank(uint32_t dev, uint64_t id, uint32_t bank, uint64_t *address,
			    uint32_t *size)
{
	*address = *size = 0;
	return dev < machine->device_count && id && bank < BANK_COUNT ? CUDBG_ERROR_MISSING_DATA
								      : CUDBG_ERROR_INVALID_ARGS;
}

static CUDBGResult read_shared(uint32_t dev, uint32_t sm, uint32_t wp, uint64_t addr, void *buf,
			       uint32_t sz)
{
	FIND_WARP("readSharedMemory", addr + sz <= MOST_SHARED);
	memcpy(buf, warp->shared + addr, sz);
	return CUDBG_SUCCESS;
}

static CUDBGResult write_shared(uint32_t dev, uint32_t sm, uint32_t wp, uint64_t addr,
				const void *buf, uint32_t sz)
{
	FIND_WARP("writeSharedMemory", addr + sz <= MOST_SHARED);
	memcpy(warp->shared + addr, buf, sz);
	return CUDBG_SUCCESS;
}

static CUDBGResult read_register(uint32_t dev, uint32_t sm, uint32_t wp, uint32_t ln,
				 uint32_t number, uint32_t *value)
{
	FIND_WARP("readRegister", !ln && number < grid->registers);
	*value = warp->r[number];
	return CUDBG_SUCCESS;
}

static CUDBGResult write_register(uint32_t dev, uint32_t sm, uint32_t wp, uint32_t ln,
				  uint32_t number, uint32_t value)
{
	FIND_WARP("writeRegister", !ln && number < grid->registers);
	warp->r[number] = value;
	return CUDBG_SUCCESS;
}

static CUDBGResult read_uniforms(uint32_t dev, uint32_t sm, uint32_t wp, uint32_t first,
				 uint32_t count, uint32_t *values)
{
	FIND_WARP("readUniformRegisterRange", first + count <= sizeof warp->ur / sizeof *values);
	memcpy(values, warp->ur + first, count * sizeof *values);
	return CUDBG_SUCCESS;
}

static CUDBGResult write_uniform(uint32_t dev, uint32_t sm, uint32_t wp, uint32_t number,
				 uint32_t value)
{
	FIND_WARP("writeUniformRegister", number < sizeof warp->ur / sizeof value);
	warp->ur[number] = value;
	return CUDBG_SUCCESS;
}

static CUDBGResult read_predicates(uint32_t dev, uint32_t sm, uint32_t wp, uint32_t ln,
				   uint32_t count, uint32_t *values)
{
	FIND_WARP("readPredicates", !ln && count <= sizeof warp->p);
	for (uint32_t i = 0; i < count; i++)
		values[i] = warp->p[i];
	return CUDBG_SUCCESS;
}

static CUDBGResult write_predicates(uint32_t dev, uint32_t sm, uint32_t wp, uint32_t ln,
				    uint32_t count, const uint32_t *values)
{
	FIND_WARP("writePredicates", !ln && count <= sizeof warp->p);
	for (uint32_t i = 0; i < count; i++)
		warp->p[i] = values[i];
	return CUDBG_SUCCESS;
}

void client_data_fill(struct CUDBGAPI_st *api)
{
	api->readGlobalMemory = read_global;
	api->writeGlobalMemory = write_global;
	api->getHostAddrFromDeviceAddr = get_host_address;
	api->readWarpResources = read_resources;
	api->readParamMemory = read_parameters;
	api->getConstBankAddress = get_bank;
	api->readSharedMemory = read_shared;
	api->writeSharedMemory = write_shared;
	api->readRegister = read_register;
	api->writeRegister = write_register;
	api->readUniformRegisterRange = read_uniforms;
	api->writeUniformRegister = write_uniform;
	api->readPredicates = read_predicates;
	api->writePredicates = write_predicates;
}
