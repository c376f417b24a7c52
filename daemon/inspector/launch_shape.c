#include "inspector/launch_shape.h"

#include "backend/hooks.h"
#include "compiler/build.h"
#include "cubin/encode.h"
#include "linker/needs.h"
#include "linker/operand.h"

struct error *launch_read_bank(struct program *program, struct live *live, struct function *kernel,
			       struct launch_query query, struct launch_info *ret, uint8_t *bytes)
{
	autofree uint8_t *code = NULL;
	word_t jump = encode_jump(kernel->module->arch, kernel->elf.address);
	query.kernel = function_unit(kernel);
	memcpy(query.wait_here, &jump, sizeof jump);
	/* Reading the code for a write verifies the route by which the jump may be written. */
	TRY(program_read(program, kernel, CODE_RESIDENT_FOR_WRITE, &code));
	return look_at_launch(live, &query, ret, bytes);
}

/* Two kernels that differ in one word of constant bank 0, which shows where each word lies. */
#define STORES(name, special)                                                                      \
	".visible .entry " name "(.param .u64 p) { .reg .b64 %a; .reg .b32 %r; ld.param.u64 %a, "  \
	"[p]; mov.u32 %r, " special "; st.global.u32 [%a], %r; }\n"
static const char sample[] =
	".version 7.8\n.target sm_70\n.address_size 64\n" STORES("width", "%ntid.x")
		STORES("dynamic", "%dynamic_smem_size");

struct bank_layout {
	uint32_t width, dynamic_shared;
};

static bool next_read(const struct object *object, const struct reach *reach,
		      struct reach_cursor *cursor, uint64_t *offset)
{
	while (reach_next_word(object, reach, cursor))
		if (word_opcode(cursor->word) != LDCU && word_bank(cursor->word, offset) == 0)
			return true;
	return false;
}

/* Finds the one offset that the first kernel reads and the second does not. */
static bool find_own_read(const struct object *object, const char *kernel, const char *other,
			  uint32_t *ret)
{
	CLEANUP(reach_free) struct reach ours = reach_of(object, object_section_of(object, kernel));
	CLEANUP(reach_free)
	struct reach theirs = reach_of(object, object_section_of(object, other));
	uint64_t offset, seen;
	size_t found = 0;
	for (struct reach_cursor at = { 0 }; next_read(object, &ours, &at, &offset);) {
		bool common = false;
		for (struct reach_cursor there = { 0 }; next_read(object, &theirs, &there, &seen);)
			common |= seen == offset;
		*ret = common ? *ret : (uint32_t)offset;
		found += !common;
	}
	return found == 1;
}

static bool learn_layout(uint32_t arch, struct bank_layout *ret)
{
	CLEANUP(build_free) struct build build = { 0 };
	const struct product *product = NULL;
	struct bytes text = { (uint8_t *)xstrdup(sample), strlen(sample) };
	autofree struct error *err = build_take(&build, "launch.ptx", &text);
	if (!err)
		err = build_product(&build, &(struct variant){ arch }, &product);
	return !err && find_own_read(&product->object, "width", "dynamic", &ret->width) &&
	       find_own_read(&product->object, "dynamic", "width", &ret->dynamic_shared);
}

static uint32_t threads_of(const struct launch_info *launch)
{
	return launch->threads.x * launch->threads.y * launch->threads.z;
}

/* ERR_DRIVER if the bank cannot be read, or does not hold the block's width where it should. */
static struct error *read_from_bank(struct program *program, struct live *live,
				    struct function *kernel, uint32_t timeout_ms,
				    struct launch_shape *ret)
{
	struct bank_layout layout = { 0 };
	struct launch_info launch;
	uint32_t width;
	if (!learn_layout(kernel->module->arch, &layout))
		return error_new(ERR_DRIVER, "ptxas does not show where the constant bank holds a "
					     "launch's block size and shared memory size");
	uint32_t start = MIN(layout.width, layout.dynamic_shared),
		 size = MAX(layout.width, layout.dynamic_shared) + sizeof width - start;
	autofree uint8_t *bank = xcalloc(size, 1);
	TRY(launch_read_bank(
		program, live, kernel,
		(struct launch_query){ .offset = start, .size = size, .timeout_ms = timeout_ms },
		&launch, bank));
	memcpy(&width, bank + layout.width - start, sizeof width);
	memcpy(&ret->dynamic_shared, bank + layout.dynamic_shared - start, sizeof width);
	ret->threads = threads_of(&launch);
	return width == launch.threads.x
		       ? NULL
		       : error_new(ERR_DRIVER, "the driver does not show a launch's constant bank");
}

struct error *launch_read_shape(struct program *program, struct live *live, struct function *kernel,
				uint64_t static_shared, uint32_t timeout_ms,
				struct launch_shape *ret)
{
	autofree struct launch_sample *next = NULL;
	struct code_unit unit = function_unit(kernel);
	if (hooks_see_launches(live))
		TRY(hooks_await_launch(live, &unit, timeout_ms, NULL, &next));
	if (next) {
		const uint32_t *sizes = next->dimensions;
		*ret = (struct launch_shape){ sizes[BLOCK_X] * sizes[BLOCK_Y] * sizes[BLOCK_Z],
					      sizes[SHARED_BYTES] };
		return NULL;
	}
	/* A redirect that is in place leaves the kernel no launch to catch. */
	if (kernel->redirect)
		return error_new(ERR_NOT_RUNNING,
				 "its launches are redirected, and no hook has seen one");
	struct launch_info launch;
	autofree struct error *err = read_from_bank(program, live, kernel, timeout_ms, ret);
	if (!err || err->code != ERR_DRIVER)
		return TAKE(err);
	/* Fall back on the block's whole shared memory allocation, which may be rounded up. */
	TRY(launch_read_bank(program, live, kernel,
			     (struct launch_query){ .timeout_ms = timeout_ms }, &launch,
			     &(uint8_t){ 0 }));
	uint64_t fixed = shared_start(kernel->module->arch) + static_shared;
	if (!launch.shared_size || launch.shared_size < fixed)
		return TAKE(err);
	*ret = (struct launch_shape){ threads_of(&launch), (uint32_t)(launch.shared_size - fixed) };
	return NULL;
}
