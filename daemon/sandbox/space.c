#include "sandbox/space.h"

#include <inttypes.h>
#include <sys/mman.h>

#include "cuda/pages.h"

/* The driver honours a requested address only for whole blocks of this size. */
enum { BLOCK = 32 << 20 };

static struct {
	struct span span;
	bool is_claimed;
} * reservations;
static size_t reservation_count;

struct error *driver_error(CUresult result, const char *call)
{
	if (result == CUDA_ERROR_OUT_OF_MEMORY)
		return error_new(ERR_LIMIT,
				 "the GPU has no room for the sandbox; free some memory");
	return result ? error_new(ERR_DRIVER,
				  "the sandbox's %s gave %s; check that the GPU is not in "
				  "exclusive mode",
				  call, result_name(result))
		      : NULL;
}

int device_attribute(CUdevice_attribute attribute)
{
	int value = 0;
	cuda.cuDeviceGetAttribute(&value, attribute, 0);
	return value;
}

void space_claim(const struct capture *capture)
{
	for (const struct area *area = capture->areas; area < capture->areas + capture->area_count;
	     area++) {
		uint64_t start = area->address - area->address % BLOCK,
			 end = area->address + area->size;
		if (!reservation_count || reservations[reservation_count - 1].span.end < start)
			APPEND(reservations, reservation_count)->span.start = start;
		reservations[reservation_count - 1].span.end = end + -end % BLOCK;
	}
	for (size_t i = 0; i < reservation_count; i++) {
		struct span span = reservations[i].span;
		reservations[i].is_claimed =
			mmap((void *)span.start, span.end - span.start, PROT_NONE,
			     MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE | MAP_FIXED_NOREPLACE, -1,
			     0) == (void *)span.start;
	}
}

/*
 * Must run before CUDA starts: the driver never hands out an address that was mapped at its start.
 */
static void give_up_claims(void)
{
	for (size_t i = 0; i < reservation_count; i++) {
		struct span span = reservations[i].span;
		if (reservations[i].is_claimed)
			munmap((void *)span.start, span.end - span.start);
	}
}

static struct error *reserve(void)
{
	for (size_t i = 0; i < reservation_count; i++) {
		struct span span = reservations[i].span;
		if (pages_reserve(&(CUdeviceptr){ span.start }, span.end - span.start))
			return error_new(ERR_BUSY,
					 "the driver will not map the program's address %#" PRIx64
					 " in the sandbox; capture the launch in another run of "
					 "the program",
					 span.start);
	}
	return NULL;
}

struct error *space_open(const struct capture *capture)
{
	CUcontext context;
	size_t stack = 0;
	give_up_claims();
	TRY(cuda_load());
	if (device_attribute(CU_DEVICE_ATTRIBUTE_MPS_ENABLED))
		return error_new(ERR_UNSAFE,
				 "under MPS, a fault in the sandbox would end the other "
				 "programs on the GPU too; use a GPU without MPS");
	TRY(reserve());
	DRIVER_TRY(cuDevicePrimaryCtxRetain, &context, 0);
	DRIVER_TRY(cuCtxSetCurrent, context);
	DRIVER_TRY(cuCtxGetLimit, &stack, CU_LIMIT_STACK_SIZE);
	if (capture->stack > stack)
		DRIVER_TRY(cuCtxSetLimit, CU_LIMIT_STACK_SIZE, capture->stack);
	for (size_t i = 0; i < capture->area_count; i++)
		TRY(driver_error(pages_back(capture->areas[i].address, capture->areas[i].size),
				 "cuMemMap"));
	return NULL;
}
