/* Learns each offset as the lowest at which every sample object holds the field's known value. */
#include "gpu/learn.h"

#include <dlfcn.h>
#include <elf.h>
#include <link.h>
#include <unistd.h>

#include "gpu/samples.h"

/* How far into an object the search goes. */
enum { CONTEXT_SPAN = 0x10000, OBJECT_SPAN = 0x1000, NEAR_SPAN = 0x200 };
enum { SAMPLES = 3, WORD = sizeof(uint64_t), HALF = sizeof(uint32_t) };

#define HANDLE(object) ((uint64_t)(uintptr_t)(object))
#define VALUES(...) ((const uint64_t[]){ __VA_ARGS__ })

static struct walk walk;

struct error *layout_unknown(const char *part)
{
	return error_new(ERR_ROUTE, "this driver keeps %s in an unknown way", part);
}

static uint64_t word_at(uint64_t address)
{
	return walk_word(&walk, address);
}

static uint32_t half_at(uint64_t address)
{
	return (uint32_t)word_at(address);
}

static struct error *find(const char *part, uint32_t span, size_t count, const uint64_t *objects,
			  const uint64_t *values, uint32_t *ret)
{
	for (*ret = 0; *ret < span; *ret += WORD) {
		size_t same = 0;
		while (same < count && word_at(objects[same] + *ret) == values[same])
			same++;
		if (same == count)
			return NULL;
	}
	return layout_unknown(part);
}

static bool points_to(uint64_t pointer, const void *content, size_t size)
{
	autofree uint8_t *seen = xrealloc(NULL, size);
	return walk_read(&walk, word_at(pointer), seen, size) && !memcmp(seen, content, size);
}

struct context_search {
	uint64_t first, second;
};

/* Finds libcuda's variable for the newest context, which now points to the second context. */
static int find_newest_context(struct dl_phdr_info *library, size_t size, void *argument)
{
	const struct context_search *search = argument;
	(void)size;
	for (size_t i = 0; library->dlpi_addr == walk.libcuda && i < library->dlpi_phnum; i++) {
		const ElfW(Phdr) *segment = &library->dlpi_phdr[i];
		size_t count = segment->p_memsz / WORD;
		uint64_t start = segment->p_vaddr & -(uint64_t)WORD;
		if (segment->p_type != PT_LOAD || !(segment->p_flags & PF_W))
			continue;
		autofree uint64_t *data = xcalloc(count, WORD);
		walk_read(&walk, walk.libcuda + start, data, count * WORD);
		for (size_t at = 0; at < count; at++) {
			if (data[at] == search->second) {
				walk.layout.newest_context = start + at * WORD;
				return 1;
			}
		}
	}
	return 0;
}

static struct error *learn_contexts(CUcontext first)
{
	CUcontext second;
	TRY(cuda_create_context(&second));
	struct context_search search = { HANDLE(first), HANDLE(second) };
	if (!dl_iterate_phdr(find_newest_context, &search))
		return layout_unknown("its contexts");
	TRY(find("its contexts", CONTEXT_SPAN, 2, VALUES(search.second, search.first),
		 VALUES(search.first, 0), &walk.layout.context.older));
	CUDA_TRY(cuCtxDestroy_v2, second);
	CUDA_TRY(cuCtxSetCurrent, first);
	return NULL;
}

/* The 32-bit words near the start of each object that the context's first words point to. */
struct surroundings {
	uint32_t halves[NEAR_SPAN / WORD][NEAR_SPAN / HALF];
};

static struct error *learn_captures(uint64_t context)
{
	enum { STREAMS = 2 };
	static struct surroundings seen[STREAMS + 1];
	CUstream streams[STREAMS];
	CUgraph graph;
	for (size_t i = 0; i < STREAMS; i++)
		CUDA_TRY(cuStreamCreateWithPriority, &streams[i], CU_STREAM_NON_BLOCKING, 0);
	for (size_t open = 0; open <= STREAMS; open++) {
		if (open)
			CUDA_TRY(cuStreamBeginCapture_v2, streams[open - 1],
				 CU_STREAM_CAPTURE_MODE_RELAXED);
		for (size_t i = 0; i < NEAR_SPAN / WORD; i++)
			walk_read(&walk, word_at(context + i * WORD), seen[open].halves[i],
				  NEAR_SPAN);
	}
	for (size_t i = 0; i < STREAMS; i++)
		CUDA_TRY(cuStreamEndCapture, streams[i], &graph);
	/* A read can overrun into the next object, so the lowest offset within an object wins. */
	for (uint32_t half = 0; half < NEAR_SPAN / HALF; half++) {
		for (uint32_t i = 0; i < NEAR_SPAN / WORD; i++) {
			if (seen[0].halves[i][half] || seen[1].halves[i][half] != 1 ||
			    seen[2].halves[i][half] != 2 ||
			    half_at(word_at(context + i * WORD) + half * HALF))
				continue;
			walk.layout.context.streams = i * WORD;
			walk.layout.context.capture_count = half * HALF;
			return NULL;
		}
	}
	return layout_unknown("its stream captures");
}

static struct error *learn_number(const uint64_t *modules)
{
	uint32_t *at = &walk.layout.module.number;
	for (*at = 0; *at < OBJECT_SPAN; *at += HALF)
		if (half_at(modules[1] + *at) == half_at(modules[0] + *at) + 1 &&
		    half_at(modules[2] + *at) == half_at(modules[1] + *at) + 1)
			return NULL;
	return layout_unknown("the numbers of modules");
}

static struct error *learn_image(const struct sample *samples)
{
	struct layout *layout = &walk.layout;
	for (layout->module.elf = 0; layout->module.elf < NEAR_SPAN; layout->module.elf += WORD) {
		uint64_t elves[SAMPLES], sizes[SAMPLES];
		for (size_t i = 0; i < SAMPLES; i++) {
			elves[i] = word_at(HANDLE(samples[i].module) + layout->module.elf);
			sizes[i] = samples[i].image.size;
		}
		autofree struct error *absent =
			find("", NEAR_SPAN, SAMPLES, elves, sizes, &layout->elf.size);
		for (layout->elf.image = 0; !absent && layout->elf.image < NEAR_SPAN;
		     layout->elf.image += WORD)
			if (points_to(*elves + layout->elf.image, samples->image.data, *sizes))
				return NULL;
	}
	return layout_unknown("the images of modules");
}

/* Every module that is older than the samples is the driver's own. */
static bool is_owner_mark(const uint64_t *modules, uint32_t at)
{
	uint32_t value = half_at(*modules + at);
	bool is_mark = value <= UINT16_MAX && !word_at(word_at(*modules + at / WORD * WORD));
	for (size_t i = 1; i < SAMPLES; i++)
		is_mark &= half_at(modules[i] + at) == value;
	for (uint64_t older = *modules;
	     is_mark && (older = word_at(older + walk.layout.module.older));)
		is_mark = half_at(older + at) != value;
	return is_mark;
}

static struct error *learn_owner(const uint64_t *modules)
{
	__typeof__(walk.layout.module) *module = &walk.layout.module;
	/* Beyond the known words may lie another object. */
	uint32_t span = MAX(MAX(module->older, module->first_function), module->elf);
	for (uint32_t at = 0; at < span && module->mark_count < MOST_OWNER_MARKS; at += HALF) {
		if (!is_owner_mark(modules, at))
			continue;
		module->marks[module->mark_count].offset = at;
		module->marks[module->mark_count++].value = half_at(*modules + at);
	}
	return module->mark_count ? NULL : layout_unknown("its own modules");
}

static struct error *learn_modules(uint64_t context, const struct sample *samples,
				   const uint64_t *modules)
{
	struct layout *layout = &walk.layout;
	TRY(find("its modules", CONTEXT_SPAN, 1, &context, &modules[SAMPLES - 1],
		 &layout->context.newest_module));
	TRY(find("its modules", OBJECT_SPAN, SAMPLES - 1, modules + 1, modules,
		 &layout->module.older));
	TRY(find("its modules", OBJECT_SPAN, SAMPLES, modules, VALUES(context, context, context),
		 &layout->module.context));
	TRY(learn_number(modules));
	return learn_image(samples);
}

static struct error *learn_name(CUfunction kernel)
{
	uint32_t *at = &walk.layout.function.name;
	const char *name;
	CUDA_TRY(cuFuncGetName, &name, kernel);
	for (*at = 0; *at < OBJECT_SPAN; *at += WORD)
		if (points_to(HANDLE(kernel) + *at, name, strlen(name) + 1))
			return NULL;
	return layout_unknown("the names of functions");
}

/*
 * Finds the field of a kernel's code address: it is set when the kernel loads, and is no host
 * address.
 */
static struct error *learn_address(const struct sample *sample)
{
	enum { CODE_ALIGNMENT = 128 };
	uint32_t *at = &walk.layout.function.address;
	CUfunction loaded;
	TRY(sample_kernel(sample, &loaded));
	CUfunction other = sample->kernels[sample->kernels[0] == loaded];
	for (*at = 0; *at < OBJECT_SPAN; *at += WORD) {
		uint64_t address = word_at(HANDLE(loaded) + *at);
		if (address > UINT32_MAX && address % CODE_ALIGNMENT == 0 &&
		    !word_at(HANDLE(other) + *at) && !walk_read(&walk, address, &(char){ 0 }, 1))
			return NULL;
	}
	return layout_unknown("the addresses of functions");
}

/* The samples have one kernel, two and three. */
static struct error *learn_functions(const struct sample *samples, const uint64_t *modules)
{
	struct layout *layout = &walk.layout;
	uint64_t only = HANDLE(*samples[0].kernels);
	TRY(find("its functions", OBJECT_SPAN, 1, modules, &only, &layout->module.first_function));
	uint64_t first = word_at(modules[1] + layout->module.first_function);
	uint64_t second = HANDLE(samples[1].kernels[HANDLE(*samples[1].kernels) == first]);
	TRY(find("its functions", OBJECT_SPAN, 3, VALUES(only, first, second), VALUES(0, second, 0),
		 &layout->function.next));
	TRY(find("its functions", OBJECT_SPAN, 2, VALUES(only, first), modules,
		 &layout->function.module));
	TRY(learn_name(*samples[0].kernels));
	return learn_address(&samples[2]);
}

struct error *layout_learn(struct walk *ret)
{
	static struct sample samples[SAMPLES];
	uint64_t modules[SAMPLES];
	CUcontext context;
	Dl_info libcuda;
	if (!dladdr((void *)cuda.cuInit, &libcuda))
		return layout_unknown("its code");
	walk = (struct walk){ getpid(), HANDLE(libcuda.dli_fbase) };
	CUDA_TRY(cuCtxGetCurrent, &context);
	TRY(learn_contexts(context));
	TRY(learn_captures(HANDLE(context)));
	for (unsigned i = 0; i < SAMPLES; i++) {
		TRY(sample_load(i + 1, i == 1, &samples[i]));
		modules[i] = HANDLE(samples[i].module);
	}
	TRY(learn_modules(HANDLE(context), samples, modules));
	TRY(learn_functions(samples, modules));
	TRY(learn_owner(modules));
	*ret = walk;
	return NULL;
}
