/* The calls of the CUDA driver API that cudalive makes, found at run time. */
#pragma once

#include <cuda.h>

#include "wire/wire.h"

/* The calls that every driver has from CUDA 12.5 on. */
/* clang-format off */
#define CUDA_CALLS(X) \
	X(cuInit) X(cuGetErrorName) X(cuDeviceGet) X(cuDeviceGetCount) X(cuDeviceGetName) \
	X(cuDeviceGetAttribute) X(cuDeviceGetUuid_v2) X(cuDevicePrimaryCtxRetain) \
	X(cuCtxCreate_v4) X(cuCtxDestroy_v2) X(cuCtxSetCurrent) X(cuCtxGetCurrent) X(cuCtxGetId) \
	X(cuCtxGetDevice) X(cuCtxGetLimit) X(cuCtxGetStreamPriorityRange) X(cuCtxRecordEvent) \
	X(cuLinkCreate_v2) X(cuLinkAddData_v2) X(cuLinkComplete) X(cuLinkDestroy) \
	X(cuLibraryLoadData) X(cuLibraryGetModule) X(cuModuleLoadData) X(cuModuleGetFunction) \
	X(cuModuleEnumerateFunctions) X(cuModuleGetGlobal_v2) X(cuFuncGetName) X(cuFuncLoad) \
	X(cuLaunchKernel) X(cuStreamCreateWithPriority) X(cuStreamQuery) X(cuStreamSynchronize) \
	X(cuStreamBeginCapture_v2) X(cuStreamEndCapture) X(cuThreadExchangeStreamCaptureMode) \
	X(cuEventCreate) X(cuEventQuery) X(cuPointerGetAttribute) \
	X(cuMemAlloc_v2) X(cuMemFree_v2) X(cuMemcpyAsync) X(cuMemcpyDtoH_v2) X(cuMemsetD32Async) \
	X(cuMemHostRegister_v2) X(cuMemHostGetDevicePointer_v2) X(cuStreamAddCallback)

/*
 * The calls for redirecting, timing and replaying. A call that the driver lacks returns
 * CUDA_ERROR_NOT_SUPPORTED.
 */
#define CUDA_LAUNCH_CALLS(X) \
	X(cuCtxPushCurrent_v2) X(cuCtxPopCurrent_v2) X(cuModuleUnload) X(cuKernelGetFunction) \
	X(cuFuncGetModule) X(cuFuncGetParamInfo) X(cuFuncGetAttribute) X(cuFuncSetAttribute) \
	X(cuOccupancyMaxActiveBlocksPerMultiprocessor) X(cuStreamGetCtx) X(cuStreamIsCapturing) \
	X(cuStreamWaitEvent) X(cuEventRecord) X(cuEventDestroy_v2) \
	X(cuGraphCreate) X(cuGraphDestroy) X(cuGraphGetNodes) X(cuGraphNodeGetDependencies_v2) \
	X(cuGraphAddDependencies_v2) X(cuGraphNodeGetType) X(cuGraphNodeSetEnabled) \
	X(cuGraphAddKernelNode_v2) X(cuGraphKernelNodeGetParams_v2) X(cuGraphKernelNodeCopyAttributes) \
	X(cuGraphKernelNodeGetAttribute) X(cuGraphKernelNodeSetAttribute) \
	X(cuGraphAddMemcpyNode) X(cuGraphMemcpyNodeGetParams) X(cuGraphAddMemsetNode) \
	X(cuGraphMemsetNodeGetParams) X(cuGraphAddHostNode) X(cuGraphHostNodeGetParams) \
	X(cuGraphAddEventRecordNode) X(cuGraphEventRecordNodeGetEvent) X(cuGraphAddEventWaitNode) \
	X(cuGraphEventWaitNodeGetEvent) X(cuGraphAddEmptyNode) X(cuGraphAddChildGraphNode) \
	X(cuGraphChildGraphNodeGetGraph) X(cuGraphInstantiateWithFlags) X(cuGraphLaunch) \
	X(cuGraphExecGetFlags) X(cuGraphExecUpdate_v2) X(cuGraphExecKernelNodeSetParams_v2) \
	X(cuGraphExecDestroy) X(cuMemGetInfo_v2) X(cuDriverGetVersion) X(cuEventElapsedTime_v2) \
	X(cuPointerGetAttributes) X(cuMemAddressReserve) X(cuMemAddressFree) X(cuMemCreate) \
	X(cuMemRelease) X(cuMemMap) X(cuMemUnmap) X(cuMemSetAccess) X(cuMemcpyDtoDAsync_v2) \
	X(cuLaunchKernelEx) X(cuCtxSetLimit) X(cuMemcpyHtoDAsync_v2) X(cuMemcpyDtoHAsync_v2)
/* clang-format on */

extern struct cuda_calls {
#define X(name) __typeof__(name) *(name);
	CUDA_CALLS(X)
	CUDA_LAUNCH_CALLS(X)
#undef X
} cuda;

#define CUDA_TRY(name, ...) TRY(cuda_error(cuda.name(__VA_ARGS__), #name))

/* Like CUDA_TRY, but returns the CUresult. Code on the program's threads makes no struct error. */
#define CUDA_CHECK(expression)                                                                     \
	do {                                                                                       \
		CUresult check_result = (expression);                                              \
		if (check_result)                                                                  \
			return check_result;                                                       \
	} while (0)

/* Loads the library and initialises CUDA, once. */
struct error *cuda_load(void);

/* Returns a name such as "CUDA_ERROR_INVALID_VALUE". */
const char *result_name(CUresult result);

/* Returns an attribute of the function, or 0 if the query fails. */
uint32_t function_attribute(CUfunction function, CUfunction_attribute attribute);

struct error *cuda_error(CUresult result, const char *call);

/* Creates a context on the current context's GPU, and makes the new context current. */
struct error *cuda_create_context(CUcontext *ret);
