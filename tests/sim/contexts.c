/* The driver API: devices, contexts and memory. */
#include "contexts.h"

#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "launches.h"
#include "stubs.h"

enum { MOST_CONTEXTS = 8, MOST_PUSHED = 16 };

/* Each GPU's primary one comes first. */
static struct CUctx_st contexts[MOST_CONTEXTS];
static struct captures captures[MOST_CONTEXTS];
static _Atomic(CUcontext) newest_context;
static pthread_mutex_t list_lock = PTHREAD_MUTEX_INITIALIZER;
static _Thread_local CUcontext current, pushed[MOST_PUSHED];
static _Thread_local size_t pushed_count;

CUcontext current_context(void)
{
	return current ? current : contexts;
}

static CUDBGEvent context_event(CUcontext context)
{
	return (CUDBGEvent){ CUDBG_EVENT_CTX_CREATE,
			     .cases.contextCreate = { .dev = context->device,
						      .context = (uintptr_t)context } };
}

void contexts_replay(void)
{
	for (int times = getenv("CUDASIM_CONTEXTS_TWICE") ? 2 : 1; times--;)
		for (CUcontext context = contexts; context < contexts + MOST_CONTEXTS; context++)
			if (context->id)
				events_post(context_event(context));
}

/* A primary one may exist already. */
static CUcontext create(CUdevice device, bool primary)
{
	static unsigned long long last_id;
	pthread_mutex_lock(&list_lock);
	CUcontext context = &contexts[primary ? device : MOST_DEVICES];
	while (!primary && context->id && context < contexts + MOST_CONTEXTS - 1)
		context++;
	bool is_new = !context->id;
	if (is_new) {
		*context =
			(struct CUctx_st){ (uint32_t)device, ++last_id,
					   &captures[context - contexts], .older = newest_context };
		modules_start(context);
		newest_context = context;
	}
	pthread_mutex_unlock(&list_lock);
	cudbgAttachHandlerAvailable = 1;
	if (is_new)
		events_post_and_wait(context_event(context));
	return context;
}

static CUresult do_cuInit(unsigned int Flags)
{
	if (machine || Flags)
		return Flags ? CUDA_ERROR_INVALID_VALUE : CUDA_SUCCESS;
	int fd = memfd_create("cudasim", MFD_CLOEXEC);
	if (fd < 0 || ftruncate(fd, sizeof *machine))
		return CUDA_ERROR_OUT_OF_MEMORY;
	machine = mmap(NULL, sizeof *machine, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
	pthread_mutexattr_t shared;
	pthread_mutexattr_init(&shared);
	pthread_mutexattr_setpshared(&shared, PTHREAD_PROCESS_SHARED);
	pthread_mutexattr_setrobust(&shared, PTHREAD_MUTEX_ROBUST);
	pthread_mutex_init(&machine->lock, &shared);
	machine->device_count = machine_gpu_count();
	pthread_mutex_lock(&driver_lock);
	attach_start_threads(fd);
	bool failed = step_fails("cuInit");
	pthread_mutex_unlock(&driver_lock);
	return failed ? CUDA_ERROR_UNKNOWN : CUDA_SUCCESS;
}
STUB(cuInit);

CUresult cuGetErrorName(CUresult error, const char **pStr)
{
	static char names[CUDA_ERROR_UNKNOWN + 1][32];
	if (error > CUDA_ERROR_UNKNOWN)
		return CUDA_ERROR_INVALID_VALUE;
	if (!*names[error])
		snprintf(names[error], sizeof *names, "CUDA error %d", error);
	*pStr = names[error];
	return CUDA_SUCCESS;
}

CUresult cuMemGetInfo_v2(size_t *free, size_t *total)
{
	*total = (size_t)TOTAL_MIB << 20;
	*free = *total - ((size_t)machine_use_mib(0) << 20);
	return CUDA_SUCCESS;
}

CUresult cuDriverGetVersion(int *driverVersion)
{
	*driverVersion = 13000;
	return CUDA_SUCCESS;
}

CUresult cuDeviceGetCount(int *count)
{
	*count = (int)machine->device_count;
	return CUDA_SUCCESS;
}

CUresult cuDeviceGet(CUdevice *device, int ordinal)
{
	*device = ordinal;
	return (uint32_t)ordinal < machine->device_count ? CUDA_SUCCESS : CUDA_ERROR_INVALID_DEVICE;
}

CUresult cuDeviceGetName(char *name, int len, CUdevice dev)
{
	snprintf(name, (size_t)len, "simulated GPU %d (a test double)", dev);
	return CUDA_SUCCESS;
}

CUresult cuDeviceGetUuid_v2(CUuuid *uuid, CUdevice dev)
{
	memcpy(uuid, machine_gpu_id((uint32_t)dev, false).uuid, sizeof *uuid);
	return CUDA_SUCCESS;
}

#undef cuDeviceGetUuid
CUresult cuDeviceGetUuid(CUuuid *uuid, CUdevice dev);
CUresult cuDeviceGetUuid(CUuuid *uuid, CUdevice dev)
{
	memcpy(uuid, machine_gpu_id((uint32_t)dev, true).uuid, sizeof *uuid);
	return CUDA_SUCCESS;
}

CUresult cuDeviceGetAttribute(int *pi, CUdevice_attribute attrib, CUdevice dev)
{
	(void)dev;
	switch (attrib) {
	case CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT:
		*pi = SM_COUNT;
		return CUDA_SUCCESS;
	case CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_MULTIPROCESSOR:
		*pi = 2048;
		return CUDA_SUCCESS;
	case CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN:
		*pi = OPT_IN_SHARED;
		return CUDA_SUCCESS;
	case CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR:
		*pi = 9;
		return CUDA_SUCCESS;
	case CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR:
		*pi = 0;
		return CUDA_SUCCESS;
	default:
		return CUDA_ERROR_NOT_SUPPORTED;
	}
}

CUresult cuDevicePrimaryCtxRetain(CUcontext *pctx, CUdevice dev)
{
	*pctx = create(dev, true);
	return CUDA_SUCCESS;
}

CUresult cuCtxCreate_v4(CUcontext *pctx, CUctxCreateParams *ctxCreateParams, unsigned int flags,
			CUdevice dev)
{
	if (ctxCreateParams || flags)
		return CUDA_ERROR_NOT_SUPPORTED;
	if (step_fails("cuCtxCreate"))
		return CUDA_ERROR_OUT_OF_MEMORY;
	return cuCtxSetCurrent(*pctx = create(dev, false));
}

static CUresult do_cuCtxDestroy_v2(CUcontext ctx)
{
	CUDBGEvent event = context_event(ctx);
	_Atomic(CUcontext) *link = &newest_context;
	modules_end(ctx);
	pthread_mutex_lock(&list_lock);
	while (*link != ctx)
		link = &(*link)->older;
	*link = ctx->older;
	ctx->id = 0;
	pthread_mutex_unlock(&list_lock);
	event.kind = CUDBG_EVENT_CTX_DESTROY;
	events_post_and_wait(event);
	return cuCtxSetCurrent(current == ctx ? NULL : current);
}
STUB(cuCtxDestroy_v2);

CUresult cuCtxGetDevice(CUdevice *device)
{
	if (!current)
		return CUDA_ERROR_INVALID_CONTEXT;
	*device = (CUdevice)current->device;
	return CUDA_SUCCESS;
}

CUresult cuCtxSetCurrent(CUcontext ctx)
{
	attach_notify_builtin_debugger();
	current = ctx;
	return CUDA_SUCCESS;
}

CUresult cuCtxGetCurrent(CUcontext *pctx)
{
	*pctx = current;
	return CUDA_SUCCESS;
}

CUresult cuDevicePrimaryCtxGetState(CUdevice dev, unsigned int *flags, int *active)
{
	if (step_fails("cuDevicePrimaryCtxGetState"))
		return CUDA_ERROR_UNKNOWN;
	*flags = 0;
	*active = contexts[dev].id && !getenv("CUDASIM_NO_PRIMARY");
	return CUDA_SUCCESS;
}

static CUresult do_cuDevicePrimaryCtxRelease_v2(CUdevice dev)
{
	return contexts[dev].id ? CUDA_SUCCESS : CUDA_ERROR_INVALID_CONTEXT;
}
STUB(cuDevicePrimaryCtxRelease_v2);

CUresult cuCtxPushCurrent_v2(CUcontext ctx)
{
	if (!ctx || pushed_count == MOST_PUSHED)
		return CUDA_ERROR_INVALID_VALUE;
	pushed[pushed_count++] = current;
	return cuCtxSetCurrent(ctx);
}

CUresult cuCtxPopCurrent_v2(CUcontext *pctx)
{
	if (!current)
		return CUDA_ERROR_INVALID_CONTEXT;
	if (pctx)
		*pctx = current;
	return cuCtxSetCurrent(pushed_count ? pushed[--pushed_count] : NULL);
}

CUresult cuCtxGetId(CUcontext ctx, unsigned long long *ctxId)
{
	*ctxId = ctx->id;
	return step_fails("cuCtxGetId") ? CUDA_ERROR_CONTEXT_IS_DESTROYED : CUDA_SUCCESS;
}

/* By default, glibc's lock lets readers go first. */
static pthread_rwlock_t copying = PTHREAD_RWLOCK_INITIALIZER;

void copies_await_break(void)
{
	pthread_rwlock_wrlock(&copying);
	pthread_rwlock_unlock(&copying);
}

CUresult cuCtxGetLimit(size_t *pvalue, CUlimit limit)
{
	copies_await_break();
	if (!current || limit != CU_LIMIT_STACK_SIZE)
		return CUDA_ERROR_INVALID_CONTEXT;
	if (step_fails("cuCtxGetLimit"))
		return CUDA_ERROR_UNKNOWN;
	*pvalue = STACK_SIZE;
	return CUDA_SUCCESS;
}

CUresult cuThreadExchangeStreamCaptureMode(CUstreamCaptureMode *mode)
{
	static _Thread_local CUstreamCaptureMode own;
	CUstreamCaptureMode earlier = own;
	own = *mode;
	*mode = earlier;
	return CUDA_SUCCESS;
}

CUresult cuMemAlloc_v2(CUdeviceptr *dptr, size_t bytesize)
{
	machine_lock();
	*dptr = machine_allocate(REGION_DATA, bytesize);
	machine_unlock();
	return *dptr ? CUDA_SUCCESS : CUDA_ERROR_OUT_OF_MEMORY;
}

static CUresult do_cuMemFree_v2(CUdeviceptr dptr)
{
	machine_lock();
	struct region *region = machine_region(dptr, 1);
	if (region)
		region->kind = REGION_FREE;
	machine_unlock();
	return region ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
}
STUB(cuMemFree_v2);

CUresult cuMemsetD8Async(CUdeviceptr dstDevice, unsigned char uc, size_t N, CUstream hStream)
{
	CUresult result = cuStreamSynchronize(hStream);
	void *place = gpu_resolve(dstDevice, N);
	if (place)
		memset(place, uc, N);
	return place ? result : CUDA_ERROR_INVALID_VALUE;
}

CUresult cuMemsetD32Async(CUdeviceptr dstDevice, unsigned int ui, size_t N, CUstream hStream)
{
	CUresult result = cuMemsetD8Async(dstDevice, 0, N * sizeof ui, hStream);
	for (size_t i = 0; !result && i < N; i++)
		memcpy(gpu_resolve(dstDevice + i * sizeof ui, sizeof ui), &ui, sizeof ui);
	return result;
}

static CUresult copy(CUdeviceptr device, void *to_host, const void *from_host, size_t size)
{
	machine_lock();
	const struct region *region = machine_region(device, size);
	bool valid = region && region->kind == REGION_DATA && (to_host || from_host);
	if (valid)
		memcpy(to_host ? to_host : machine_bytes(device),
		       to_host ? machine_bytes(device) : from_host, size);
	machine_unlock();
	return valid ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
}

static CUresult do_cuMemcpyDtoH_v2(void *dstHost, CUdeviceptr srcDevice, size_t ByteCount)
{
	pthread_rwlock_rdlock(&copying);
	CUresult result = cuStreamSynchronize(NULL);
	/* A copy takes its time, as it does on a GPU that is shared. */
	usleep(1000);
	result = result ? result : copy(srcDevice, dstHost, NULL, ByteCount);
	pthread_rwlock_unlock(&copying);
	return result;
}
STUB(cuMemcpyDtoH_v2);

CUresult cuMemcpyHtoD_v2(CUdeviceptr dstDevice, const void *srcHost, size_t ByteCount)
{
	return copy(dstDevice, NULL, srcHost, ByteCount);
}

/* These three wait for the stream, where the real ones only queue the copy. */
static CUresult copy_in_turn(void *to, const void *from, size_t size, CUstream stream)
{
	CUresult result = to && from ? cuStreamSynchronize(stream) : CUDA_ERROR_INVALID_VALUE;
	if (!result)
		memcpy(to, from, size);
	return result;
}

CUresult cuMemcpyDtoDAsync_v2(CUdeviceptr dstDevice, CUdeviceptr srcDevice, size_t ByteCount,
			      CUstream hStream)
{
	return copy_in_turn(gpu_resolve(dstDevice, ByteCount), gpu_resolve(srcDevice, ByteCount),
			    ByteCount, hStream);
}

CUresult cuMemcpyHtoDAsync_v2(CUdeviceptr dstDevice, const void *srcHost, size_t ByteCount,
			      CUstream hStream)
{
	return copy_in_turn(gpu_resolve(dstDevice, ByteCount), srcHost, ByteCount, hStream);
}

CUresult cuMemcpyDtoHAsync_v2(void *dstHost, CUdeviceptr srcDevice, size_t ByteCount,
			      CUstream hStream)
{
	return copy_in_turn(dstHost, gpu_resolve(srcDevice, ByteCount), ByteCount, hStream);
}

/* As with the real driver, code is no memory that a query knows. */
CUresult cuPointerGetAttribute(void *data, CUpointer_attribute attribute, CUdeviceptr ptr)
{
	const struct region *region = machine_region(ptr, 1);
	bool on_gpu = region && region->kind == REGION_DATA;
	if (attribute != CU_POINTER_ATTRIBUTE_MEMORY_TYPE ||
	    !(on_gpu || machine_reaches_host(ptr, 1)))
		return CUDA_ERROR_INVALID_VALUE;
	*(unsigned *)data = on_gpu ? CU_MEMORYTYPE_DEVICE : CU_MEMORYTYPE_HOST;
	return CUDA_SUCCESS;
}

static uint64_t attribute_of(const struct region *region, CUpointer_attribute attribute)
{
	switch (attribute) {
	case CU_POINTER_ATTRIBUTE_RANGE_START_ADDR:
		return region->address;
	case CU_POINTER_ATTRIBUTE_RANGE_SIZE:
		return region->size;
	case CU_POINTER_ATTRIBUTE_MEMORY_TYPE:
		return CU_MEMORYTYPE_HOST;
	default:
		return attribute == CU_POINTER_ATTRIBUTE_MAPPED;
	}
}

/* No memory belongs to one GPU here, so all of it counts as the host's. */
CUresult cuPointerGetAttributes(unsigned int numAttributes, CUpointer_attribute *attributes,
				void **data, CUdeviceptr ptr)
{
	const struct region *known = machine_region(ptr, 1);
	struct region region = known ? *known : (struct region){ 0 };
	for (size_t i = 0; i < MOST_HOST_RANGES; i++)
		if (ptr - (uintptr_t)machine->host_ranges[i].start < machine->host_ranges[i].size)
			region = (struct region){ REGION_DATA,
						  (uintptr_t)machine->host_ranges[i].start,
						  machine->host_ranges[i].size };
	for (unsigned i = 0; region.kind && i < numAttributes; i++)
		*(uint64_t *)data[i] = attribute_of(&region, attributes[i]);
	return CUDA_SUCCESS;
}

CUresult cuMemHostRegister_v2(void *p, size_t bytesize, unsigned int Flags)
{
	copies_await_break();
	gpu_share_host_memory(p, bytesize);
	return Flags & CU_MEMHOSTREGISTER_DEVICEMAP ? CUDA_SUCCESS : CUDA_ERROR_NOT_SUPPORTED;
}

CUresult cuMemHostGetDevicePointer_v2(CUdeviceptr *pdptr, void *p, unsigned int Flags)
{
	*pdptr = (uintptr_t)p;
	return !Flags && gpu_resolve(*pdptr, 1) ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
}
