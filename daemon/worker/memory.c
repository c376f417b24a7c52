#include "worker/memory.h"

#include <inttypes.h>

#include "worker/hold.h"
#include "worker/libcuda.h"
#include "worker/session.h"

/*
 * The debugger API leaves it to its client to access pinned memory, and managed memory that is now
 * on the host.
 */
static CUDBGResult in_host(const struct access *access, bool write, void *bytes)
{
	const struct process *process = &session.process;
	uint64_t address = access->address;
	for (uint32_t device = 0; device < WIRE_MAX_DEVICES; device++)
		if (session.devices >> device & 1 &&
		    !session.api->getHostAddrFromDeviceAddr(device, access->address, &address))
			break;
	bool done = write ? process_write(process, address, bytes, access->size)
			  : process_read(process, address, bytes, access->size);
	return done ? CUDBG_SUCCESS : CUDBG_ERROR_INVALID_MEMORY_ACCESS;
}

static CUDBGResult in_global(const struct access *access, bool write, void *bytes)
{
	CUDBGResult result =
		write ? session.api->writeGlobalMemory(access->address, bytes, access->size)
		      : session.api->readGlobalMemory(access->address, bytes, access->size);
	return result == CUDBG_ERROR_ADDRESS_NOT_IN_DEVICE_MEM ? in_host(access, write, bytes)
							       : result;
}

static CUDBGResult in_register(const struct access *access, uint32_t number, bool write,
			       uint32_t *value)
{
	CUDBGAPI api = session.api;
	uint32_t device = access->warp.launch.device, sm = access->warp.sm,
		 slot = access->warp.slot, lane = access->lane, predicates[PREDICATE_COUNT];
	if (access->space == SPACE_REGISTER)
		return write ? api->writeRegister(device, sm, slot, lane, number, *value)
			     : api->readRegister(device, sm, slot, lane, number, value);
	if (access->space == SPACE_UNIFORM)
		return write ? api->writeUniformRegister(device, sm, slot, number, *value)
			     : api->readUniformRegisterRange(device, sm, slot, number, 1, value);
	CUDBGResult result =
		number < PREDICATE_COUNT
			? api->readPredicates(device, sm, slot, lane, PREDICATE_COUNT, predicates)
			: CUDBG_ERROR_INVALID_ARGS;
	if (result)
		return result;
	*value = predicates[number] = write ? *value : predicates[number];
	return write ? api->writePredicates(device, sm, slot, lane, PREDICATE_COUNT, predicates)
		     : result;
}

static CUDBGResult move(const struct access *access, bool write, void *bytes)
{
	const struct warp_state *warp = &access->warp;
	CUDBGResult result = CUDBG_SUCCESS;
	if (access->space == SPACE_GLOBAL)
		return in_global(access, write, bytes);
	if (access->space == SPACE_SHARED)
		return write ? session.api->writeSharedMemory(warp->launch.device, warp->sm,
							      warp->slot, access->address, bytes,
							      access->size)
			     : session.api->readSharedMemory(warp->launch.device, warp->sm,
							     warp->slot, access->address, bytes,
							     access->size);
	for (uint32_t i = 0; !result && i < access->size / sizeof(uint32_t); i++)
		result = in_register(access, (uint32_t)access->address + i, write,
				     (uint32_t *)bytes + i);
	return result;
}

static struct error *check_owner(const struct access *access)
{
	const struct warp_state *warp = &access->warp;
	CUDBGWarpResources has;
	struct api_version version;
	TRY(libcuda_api_version(&version));
	if (version.revision < WARP_RESOURCES_REVISION)
		return error_new(ERR_NO_DRIVER,
				 "this driver does not tell how many registers and how much shared "
				 "memory a thread has; install one for CUDA 12.8 or later");
	if (!session.suspended || warp->suspension != session.resumptions)
		return error_new(ERR_BUSY,
				 "the thread ran on before it could be reached; try again");
	TRY(api_error(
		session.api->readWarpResources(warp->launch.device, warp->sm, warp->slot, &has),
		"readWarpResources"));
	if (access->space == SPACE_SHARED && access->address + access->size > has.sharedMemSize)
		return error_new(ERR_OUT_OF_RANGE,
				 "that reaches %" PRIu64 " bytes beyond the block's shared memory; "
				 "give a lower offset, or fewer values",
				 access->address + access->size - has.sharedMemSize);
	if (access->space == SPACE_REGISTER &&
	    access->address + access->size / sizeof(uint32_t) > has.numRegisters)
		return error_new(ERR_OUT_OF_RANGE,
				 "the thread has %u registers; give a lower register number",
				 has.numRegisters);
	return NULL;
}

static struct error *replace(const struct access *access, uint8_t *fresh, uint8_t *old)
{
	autofree uint8_t *seen = xrealloc(NULL, access->size);
	CUDBGResult result = move(access, true, fresh);
	if (!result && !move(access, false, seen) && !memcmp(seen, fresh, access->size))
		return NULL;
	struct error *err =
		result ? api_error(result, "the write")
		       : error_new(ERR_DRIVER, "the value did not read back as written; try again");
	bool unchanged = !move(access, false, seen) && !memcmp(seen, old, access->size);
	if (unchanged || !move(access, true, old))
		return error_prefix(err, "nothing has changed: ");
	err->code = ERR_STATE_UNKNOWN;
	return error_prefix(err, "a part may have been written (cudaliv peek shows): ");
}

struct error *memory_access(const struct access *access, uint8_t *bytes)
{
	autofree uint8_t *old = xrealloc(NULL, access->size);
	TRY(access->space == SPACE_GLOBAL ? session_suspend() : check_owner(access));
	CUDBGResult result = move(access, false, old);
	if (result && result != CUDBG_ERROR_INTERNAL && access->space == SPACE_GLOBAL)
		return unmapped_error(access);
	TRY(api_error(result, "the read"));
	if (access->write)
		TRY(replace(access, bytes, old));
	memcpy(bytes, old, access->size);
	return NULL;
}
