/*
 * Verifies a layout: in a new context, the walks must find exactly the objects that were created.
 */
#include "gpu/learn.h"
#include "gpu/samples.h"
#include "wire/helper.h"

#define HANDLE(object) ((uint64_t)(uintptr_t)(object))

static struct error *prove_contexts(const struct walk *walk, CUcontext newest, size_t expected)
{
	autofree uint64_t *contexts = NULL;
	size_t count = 0;
	TRY(walk_contexts(walk, &contexts, &count));
	return count == expected && *contexts == HANDLE(newest) ? NULL
								: layout_unknown("its contexts");
}

static struct error *prove_captures(const struct walk *walk, CUcontext context)
{
	uint64_t count = walk_capture_count(walk, HANDLE(context));
	CUstream stream;
	CUgraph graph;
	CUDA_TRY(cuStreamCreateWithPriority, &stream, CU_STREAM_NON_BLOCKING, 0);
	CUDA_TRY(cuStreamBeginCapture_v2, stream, CU_STREAM_CAPTURE_MODE_GLOBAL);
	uint32_t open = (uint32_t)walk_word(walk, count);
	CUDA_TRY(cuStreamEndCapture, stream, &graph);
	return open == 1 && !(uint32_t)walk_word(walk, count)
		       ? NULL
		       : layout_unknown("its stream captures");
}

/* A store at the function's address must change what the kernel computes. */
static struct error *prove_address(const struct walk *walk, const struct sample *sample)
{
	CUfunction kernel;
	uint64_t offset = 0;
	uint32_t value = 0;
	TRY(sample_kernel(sample, &kernel));
	TRY(sample_find_value(sample, &offset));
	uint64_t address = walk_word(walk, HANDLE(kernel) + walk->layout.function.address);
	if (address) {
		CUDA_TRY(cuMemsetD32Async, address + offset, ~HELPER_SAMPLE_VALUE, 1, NULL);
		TRY(sample_run(kernel, 1, &value));
	}
	return value == ~HELPER_SAMPLE_VALUE ? NULL : layout_unknown("the addresses of functions");
}

static struct error *prove_functions(const struct walk *walk, const struct sample *sample)
{
	autofree uint64_t *functions = NULL;
	size_t count = 0, found = 0;
	TRY(walk_functions(walk, HANDLE(sample->module), &functions, &count));
	for (size_t i = 0; i < count; i++) {
		autofree char *seen =
			walk_text(walk, walk_word(walk, functions[i] + walk->layout.function.name));
		for (size_t k = 0; seen && k < sample->kernel_count; k++) {
			const char *name;
			CUDA_TRY(cuFuncGetName, &name, sample->kernels[k]);
			found += HANDLE(sample->kernels[k]) == functions[i] &&
				 !strcmp(name, seen) &&
				 !walk_word(walk, functions[i] + walk->layout.function.address);
		}
	}
	return count == sample->kernel_count && found == count ? prove_address(walk, sample)
							       : layout_unknown("its functions");
}

static struct error *prove_modules(const struct walk *walk, CUcontext context)
{
	static struct sample samples[2];
	autofree struct walked_module *modules = NULL;
	size_t count = 0;
	for (unsigned i = 0; i < ARRAY_SIZE(samples); i++)
		TRY(sample_load(MOST_SAMPLE_KERNELS - i, i, &samples[i]));
	TRY(walk_modules(walk, HANDLE(context), &modules, &count));
	if (count != ARRAY_SIZE(samples))
		return layout_unknown("its modules");
	for (const struct sample *sample = samples; count--; sample++) {
		autofree uint8_t *image = xrealloc(NULL, sample->image.size);
		if (modules[count].handle != HANDLE(sample->module) ||
		    modules[count].image_size != sample->image.size ||
		    !walk_read(walk, modules[count].image, image, sample->image.size) ||
		    memcmp(image, sample->image.data, sample->image.size) != 0)
			return layout_unknown("the images of modules");
		TRY(prove_functions(walk, sample));
	}
	return NULL;
}

struct error *layout_prove(const struct walk *walk)
{
	CUcontext first, second;
	CUDA_TRY(cuCtxGetCurrent, &first);
	TRY(prove_contexts(walk, first, 1));
	TRY(cuda_create_context(&second));
	TRY(prove_contexts(walk, second, 2));
	TRY(prove_captures(walk, second));
	return prove_modules(walk, second);
}
