#include "engine/command.h"
#include "engine/commit.h"
#include "engine/draft.h"
#include "engine/names.h"
#include "engine/patchset.h"
#include "engine/revert.h"
#include "engine/transfer.h"
#include "memory_backend.h"
#include "random.h"
#include "unit.h"

static const struct change_options options = { 0 };

static struct location find(struct program *program, const char *text)
{
	struct location at;
	assert_ok(location_find(&program->catalog, text, &at));
	return at;
}

TEST(kernels_are_found_by_every_kind_of_name)
{
	static const char *const names[] = {
		"_ZN6shapes4fillILi2EEEvP5board",
		"void shapes::fill<2>(board*)",
		"shapes::fill<2>( board * )",
		"fill<2>",
		"FILL<2",
		"*fill<2>*",
		" fill<2> + 0 ",
	};
	CLEANUP(program_free) struct program program;
	memory_program(&program);
	for (size_t i = 0; i < ARRAY_SIZE(names); i++)
		assert_string_equal(find(&program, names[i]).function->elf.name, names[0]);
	struct location once = find(&program, "once+96"), at;
	autofree char *address =
		xasprintf("%#llx+0x10", (unsigned long long)once.function->elf.address + 0x50);
	assert_ptr_equal(find(&program, address).function, once.function);
	assert_int_equal(find(&program, address).offset, once.offset);
	assert_true(once.function->elf.is_kernel && once.function->elf.registers > 0);
	assert_int_equal(once.function->module->arch, 90);

	assert_error(location_find(&program.catalog, "fill", &at), ERR_AMBIGUOUS, "matches 2");
	assert_error(location_find(&program.catalog, "shapes", &at), ERR_AMBIGUOUS, "fill_more");
	assert_error(location_find(&program.catalog, "twice", &at), ERR_NO_KERNEL,
		     "cudaliv kernels");
	assert_error(location_find(&program.catalog, "once+6o", &at), ERR_INVALID_PARAMS, "offset");
	assert_error(location_find(&program.catalog, "0x1", &at), ERR_NO_KERNEL, "0x1");
}

static struct error *flip(struct program *program, struct location at, size_t size, uint32_t *id)
{
	CLEANUP(draft_free) struct draft draft = { .program = program };
	struct function_copy *copy;
	const struct patch *patch;
	struct commit_result result;
	TRY(draft_function_copy(&draft, at.function, &copy));
	for (size_t i = 0; i < size; i++)
		copy->wanted[at.offset + i] += 1;
	TRY(draft_apply(&draft, &options, &patch, &result));
	*id = patch->id;
	return NULL;
}

TEST(warps_are_kept_out_from_the_second_changed_instruction_to_the_last)
{
	CLEANUP(program_free) struct program program;
	struct memory_backend *memory = memory_program(&program);
	struct location at = find(&program, "once+0x20");
	uint32_t id;
	assert_ok(flip(&program, at, 16, &id));
	assert_int_equal(memory->keep_out_count, 0);
	assert_ok(flip(&program, at, 33, &id));
	assert_int_equal(memory->keep_out_count, 1);
	assert_int_equal(memory->keep_out.start, at.function->elf.address + 0x30);
	assert_int_equal(memory->keep_out.end, at.function->elf.address + 0x50);
}

struct model_patch {
	uint32_t id;
	uint64_t start, end; /* in the image */
};

static bool covered_later(const struct model_patch *patches, size_t count, size_t index)
{
	for (size_t i = index + 1; i < count; i++)
		if (patches[i].start / 16 <= (patches[index].end - 1) / 16 &&
		    patches[index].start / 16 <= (patches[i].end - 1) / 16)
			return true;
	return false;
}

static void play(uint64_t seed)
{
	CLEANUP(program_free) struct program program;
	struct memory_backend *memory = memory_program(&program);
	struct model_patch patches[200];
	size_t count = 0;
	for (size_t round = 0; round < ARRAY_SIZE(patches); round++) {
		bool refused = memory->refuses = random_below(&seed, 8) == 0;
		autofree struct error *err = NULL;
		if (!count || random_below(&seed, 2)) {
			struct location at =
				find(&program, random_below(&seed, 2) ? "once" : "spin");
			size_t size = 1 + random_below(&seed, 48);
			at.offset = random_below(&seed, at.function->elf.size - 16 - size);
			uint64_t start = at.function->elf.file_offset + at.offset;
			patches[count] = (struct model_patch){ 0, start, start + size };
			err = flip(&program, at, size, &patches[count].id);
			count += !err;
		} else {
			CLEANUP(revert_result_free) struct revert_result result = { 0 };
			size_t index = random_below(&seed, count);
			refused |= covered_later(patches, count, index);
			err = revert_patches(&program, &(struct id_list){ &patches[index].id, 1 },
					     &options, &result);
			if (!err)
				memmove(patches + index, patches + index + 1,
					(--count - index) * sizeof *patches);
		}
		assert_int_equal(err != NULL, refused);
		program_end(&program);
		assert_ok(program_begin(&program));
		autofree uint8_t *expected = xmemdup(memory->plain.data, memory->plain.size);
		for (size_t i = 0; i < count; i++)
			for (uint64_t at = patches[i].start; at < patches[i].end; at++)
				expected[at]++;
		assert_memory_equal(memory->resident, expected, memory->plain.size);
		assert_int_equal(program.patches.count, count);
	}

	CLEANUP(program_free) struct program twin;
	struct memory_backend *twin_memory = memory_program(&twin);
	CLEANUP(patchset_free) struct patchset set = { 0 };
	CLEANUP(draft_free) struct draft draft = { .program = &twin };
	CLEANUP(revert_result_free) struct revert_result result = { 0 };
	assert_ok(patchset_export(&program, NULL, &set));
	assert_ok(patchset_draft(&set, &draft));
	assert_ok(draft_commit(&draft, &options, &(struct commit_result){ 0 }));
	assert_memory_equal(twin_memory->resident, memory->resident, memory->plain.size);
	assert_ok(revert_patches(&program, NULL, &options, &result));
	assert_memory_equal(memory->resident, memory->plain.data, memory->plain.size);
}

TEST(random_patches_and_reverts_follow_a_model)
{
	for (uint64_t seed = 1; seed <= 50; seed++)
		play(seed);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(kernels_are_found_by_every_kind_of_name),
		cmocka_unit_test(
			warps_are_kept_out_from_the_second_changed_instruction_to_the_last),
		cmocka_unit_test(random_patches_and_reverts_follow_a_model),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
