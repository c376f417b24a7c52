#include "agent/hooks/functions.h"

#include <sys/uio.h>

enum { LONGEST_LIST = 1 << 20 };

#define NO_COUNT UINT64_MAX

struct library library;
struct signals signals = { .attributes = 1 };
_Atomic(struct alias *) alias_buckets[ALIAS_BUCKETS];

static _Atomic(struct function *) newest;
static pthread_mutex_t adding = PTHREAD_MUTEX_INITIALIZER;

void functions_start(uint64_t libcuda, const struct layout *layout,
		     const struct agent_unloads *unloads)
{
	library = (struct library){ libcuda, *layout };
	signals.unloads = unloads;
	signals.newest_context = (const void *)(libcuda + layout->newest_context);
}

struct function *functions_first(void)
{
	return newest;
}

bool identity_equal(const struct identity *one, const struct identity *other)
{
	return one->handle == other->handle && one->context_id == other->context_id &&
	       one->module_number == other->module_number;
}

static uint64_t read_word(uint64_t address)
{
	uint64_t word = 0;
	process_vm_readv(getpid(), &(struct iovec){ &word, sizeof word }, 1,
			 &(struct iovec){ (void *)address, sizeof word }, 1, 0);
	return word;
}

/*
 * Another thread may be freeing a part of the list, so this reads it by system calls, and retries.
 */
static bool list_has(uint64_t head, uint32_t link, const void *object)
{
	enum { ATTEMPTS = 3 };
	uint64_t item = 0;
	for (int attempt = 0; item != (uintptr_t)object && attempt < ATTEMPTS; attempt++) {
		item = read_word(head);
		for (size_t i = 0; item && item != (uintptr_t)object && i < LONGEST_LIST; i++)
			item = read_word(item + link);
	}
	return item == (uintptr_t)object;
}

size_t contexts_list(CUcontext *ret, size_t most)
{
	size_t count = 0;
	for (uint64_t at = (uintptr_t)*signals.newest_context; at && count < most;
	     at = read_word(at + library.layout.context.older))
		ret[count++] = (CUcontext)at;
	return count;
}

const _Atomic uint32_t *context_open_captures(CUcontext context)
{
	const __typeof__(library.layout.context) *at = &library.layout.context;
	const char *streams;
	memcpy(&streams, (char *)context + at->streams, sizeof streams);
	return streams ? (const void *)(streams + at->capture_count) : NULL;
}

bool context_is_alive(const struct identity *identity)
{
	unsigned long long id = 0;
	return list_has(library.address + library.layout.newest_context,
			library.layout.context.older, identity->context) &&
	       !cuda.cuCtxGetId(identity->context, &id) && id == identity->context_id;
}

bool identity_is_alive(const struct identity *identity)
{
	const struct layout *layout = &library.layout;
	return context_is_alive(identity) &&
	       list_has((uintptr_t)identity->context + layout->context.newest_module,
			layout->module.older, identity->module) &&
	       (uint32_t)read_word((uintptr_t)identity->module + layout->module.number) ==
		       identity->module_number;
}

/* Resolves a CUkernel in a context. That loads the kernel, as its launch would. */
static CUresult function_of_kernel(CUkernel kernel, CUcontext context, CUfunction *ret)
{
	CUDA_CHECK(cuda.cuCtxPushCurrent_v2(context));
	CUresult result = cuda.cuKernelGetFunction(ret, kernel);
	cuda.cuCtxPopCurrent_v2(&context);
	return result;
}

static CUresult identify(void *handle, CUstream stream, struct identity *ret, CUcontext *in)
{
	const __typeof__(library.layout.module) *at = &library.layout.module;
	ret->handle = handle;
	if (cuda.cuFuncGetModule(&ret->module, handle)) {
		CUDA_CHECK(cuda.cuStreamGetCtx(stream, in));
		CUDA_CHECK(function_of_kernel(handle, *in, &ret->handle));
		CUDA_CHECK(cuda.cuFuncGetModule(&ret->module, ret->handle));
	}
	memcpy(&ret->context, (char *)ret->module + at->context, sizeof(CUcontext));
	memcpy(&ret->module_number, (char *)ret->module + at->number, sizeof ret->module_number);
	return cuda.cuCtxGetId(ret->context, &ret->context_id);
}

struct signature {
	struct parameter *parameters;
	uint32_t count, size;
};

static void signature_free(struct signature *signature)
{
	free(signature->parameters);
}

static bool signature_read(CUfunction handle, struct signature *ret)
{
	size_t offset, size;
	CUresult result;
	while (!(result = cuda.cuFuncGetParamInfo(handle, ret->count, &offset, &size))) {
		if (!(ret->count & (ret->count - 1))) {
			struct parameter *more =
				realloc(ret->parameters, sizeof *more * (2 * ret->count + 1));
			if (!more)
				return false;
			ret->parameters = more;
		}
		ret->parameters[ret->count++] = (struct parameter){ offset, size };
		ret->size = MAX(ret->size, offset + size);
	}
	return result == CUDA_ERROR_INVALID_VALUE && ret->size <= MOST_PARAMETER_BYTES;
}

/* The next three functions need the lock `adding`. */
static struct alias *alias_for(void *handle, CUcontext context)
{
	_Atomic(struct alias *) *bucket = alias_bucket(handle);
	struct alias *alias = *bucket;
	while (alias && (alias->handle != handle || alias->context != context))
		alias = alias->next;
	if (alias || !(alias = aligned_alloc(CACHE_LINE, sizeof *alias)))
		return alias;
	*alias = (struct alias){ handle, context, false, NO_COUNT, NULL, *bucket };
	*bucket = alias;
	return alias;
}

static void function_start(struct function *function, const struct identity *identity,
			   struct signature *signature)
{
	pthread_mutex_lock(&function->sample_lock);
	free(function->sample);
	free(function->parameters);
	function->sample = NULL;
	function->identity = *identity;
	function->parameters = signature->parameters;
	function->parameter_count = signature->count;
	function->parameter_size = signature->size;
	function->open_captures = context_open_captures(identity->context);
	pthread_mutex_unlock(&function->sample_lock);
	signature->parameters = NULL;
	function_forget_launches(function);
	function->admitted = 0;
	function->rule = NULL;
	function->has_old_launches = false;
	function->wants_sample = true;
}

static struct function *function_for(const struct identity *identity, struct signature *signature)
{
	struct alias *own = alias_for(identity->handle, NULL);
	struct function *function = own ? own->function : NULL;
	if (function && !identity_equal(&function->identity, identity))
		function_start(function, identity, signature);
	if (function || !own || !(function = aligned_alloc(CACHE_LINE, sizeof *function)))
		return function;
	*function = (struct function){ .sample_lock = PTHREAD_MUTEX_INITIALIZER, .next = newest };
	function_start(function, identity, signature);
	own->function = function;
	newest = function;
	return function;
}

static struct function *learn(void *handle, CUstream stream, uint64_t unloads)
{
	CLEANUP(signature_free) struct signature signature = { 0 };
	CUstreamCaptureMode mode = CU_STREAM_CAPTURE_MODE_RELAXED;
	struct identity identity = { 0 };
	CUcontext context = NULL;
	cuda.cuThreadExchangeStreamCaptureMode(&mode);
	bool is_known = !identify(handle, stream, &identity, &context) &&
			signature_read(identity.handle, &signature);
	cuda.cuThreadExchangeStreamCaptureMode(&mode);
	if (!is_known)
		return NULL;
	pthread_mutex_lock(&adding);
	struct function *function = function_for(&identity, &signature);
	struct alias *alias = function ? alias_for(handle, context) : NULL;
	if (alias) {
		alias->function = function;
		alias->is_only =
			context && !read_word((uintptr_t)context + library.layout.context.older);
		alias->unloads = unloads;
	}
	pthread_mutex_unlock(&adding);
	return function;
}

struct function *function_find(void *handle, CUstream stream)
{
	const struct agent_unloads *count = signals.unloads;
	CUcontext context = NULL;
	if (!handle)
		return NULL;
	/* An unload that is under way may have freed a handle already. */
	if (count->under_way)
		return learn(handle, stream, NO_COUNT);
	uint64_t unloads = count->ended;
	for (const struct alias *alias = *alias_bucket(handle); alias; alias = alias->next) {
		if (alias->handle != handle || alias->unloads != unloads)
			continue;
		if (alias_suits_any_stream(alias))
			return alias->function;
		if (!context)
			cuda.cuStreamGetCtx(stream, &context);
		if (alias->context == context)
			return alias->function;
	}
	return learn(handle, stream, unloads);
}

bool function_read_launch(const struct function *function, void **pointers, void **extra,
			  struct launch_values *ret)
{
	const size_t *size = NULL;
	ret->parameters = function->parameters;
	ret->parameter_count = function->parameter_count;
	ret->pointers = pointers;
	ret->buffer = NULL;
	for (; extra && *extra != CU_LAUNCH_PARAM_END; extra += 2) {
		if (*extra == CU_LAUNCH_PARAM_BUFFER_POINTER)
			ret->buffer = extra[1];
		else if (*extra == CU_LAUNCH_PARAM_BUFFER_SIZE)
			size = extra[1];
		else
			return false;
	}
	return !function->parameter_count || pointers ||
	       (ret->buffer && size && *size >= function->parameter_size);
}

void function_keep_sample(struct function *function, const struct launch_values *launch,
			  bool is_cooperative)
{
	if (pthread_mutex_trylock(&function->sample_lock))
		return;
	if (!function->sample)
		function->sample = calloc(1, sizeof *function->sample + function->parameter_size);
	struct launch_sample *sample = function->sample;
	if (sample) {
		memcpy(sample->dimensions, launch->dimensions, sizeof sample->dimensions);
		sample->is_cooperative = is_cooperative;
		sample->size = function->parameter_size;
		launch_pack(launch, sample->arguments);
		function->wants_sample = false;
	}
	pthread_mutex_unlock(&function->sample_lock);
}

bool function_copy_sample(struct function *function, struct launch_sample *ret)
{
	pthread_mutex_lock(&function->sample_lock);
	const struct launch_sample *sample = function->sample;
	if (sample)
		memcpy(ret, sample, sizeof *sample + sample->size);
	pthread_mutex_unlock(&function->sample_lock);
	return sample;
}
