#include <unistd.h>

#include "capture/file.h"
#include "compiler/flags.h"
#include "compiler/launch_condition.h"
#include "compiler/ptx_edit.h"
#include "compiler/sweep.h"
#include "editor/usage.h"
#include "engine/names.h"
#include "engine/records.h"
#include "fuzz.h"
#include "linker/fingerprint.h"
#include "linker/needs.h"
#include "memory_backend.h"
#include "methods/patchfile.h"
#include "prober/expression.h"
#include "proto/jsonrpc.h"
#include "sass/descriptor.h"
#include "trial/buffers.h"

#define WORD "00112233445566778899aabbccddeeff"

enum { ROUNDS = 20000 };

static struct program program;

static void fuzz_text(fuzz_target *target, const char *valid)
{
	fuzz(target, valid, strlen(valid), ROUNDS);
}

static bool try_text(struct bytes *input)
{
	CLEANUP(bytes_free) struct bytes bytes = { 0 };
	autofree char *decoded = NULL;
	autojson json_t *safe = json_printable((char *)input->data);
	assert_non_null(safe);
	return accepted(file_decode_text(input, "input", &decoded)) &&
	       accepted(hex_parse(decoded, &bytes));
}

TEST(text)
{
	fuzz_text(try_text, "0x1f, 00ff AB\r\n" WORD);
}

static bool try_location(struct bytes *input)
{
	struct location at;
	if (!accepted(location_find(&program.catalog, (char *)input->data, &at)))
		return false;
	assert_true(at.offset < at.function->elf.size);
	return true;
}

TEST(locations)
{
	memory_program(&program);
	fuzz_text(try_location, "shapes::fill<1>(board*)+0x60");
	program_free(&program);
}

static bool try_cubin(struct bytes *input)
{
	CLEANUP(cubin_free) struct cubin cubin = { 0 };
	if (!accepted(cubin_parse(input, &cubin)))
		return false;
	for (size_t i = 0; i < cubin.function_count; i++)
		assert_true(cubin.functions[i].file_offset + cubin.functions[i].size <=
			    input->size);
	return true;
}

TEST(cubins)
{
	CLEANUP(bytes_free) struct bytes image = test_cubin();
	fuzz(try_cubin, image.data, image.size, ROUNDS);
}

static bool try_object(struct bytes *input)
{
	CLEANUP(object_free) struct object object = { 0 };
	if (!accepted(object_open(&(struct bytes){ xmemdup(input->data, input->size), input->size },
				  &object)))
		return false;
	for (size_t i = 0; i < object.cubin.function_count; i++) {
		uint32_t section = object.cubin.functions[i].section;
		CLEANUP(needs_free) struct needs needs = needs_of(&object, section);
		struct digest one = fingerprint_of(&object, section, true),
			      other = fingerprint_of(&object, section, true);
		assert_memory_equal(&one, &other, sizeof one);
		assert_true(object.sections[section].is_code &&
			    needs_registers_provided(&needs) >= needs.registers);
	}
	return true;
}

TEST(objects)
{
	CLEANUP(bytes_free) struct bytes image = test_cubin();
	fuzz(try_object, image.data, image.size, ROUNDS / 4);
}

#define PTX                                                                                        \
	".version 8.0\n.target sm_90a\n.extern .const .b8 c[]; /* { */\n.global .b8 $str[2] = "    \
	"{1, 2};\n"                                                                                \
	".extern .func g(.param .b32 a);\n.func (.param .b32 r) f(.param .b32 x) {\n.loc 1 2 "     \
	"3\nld.const.u32 %r, [c]; { mov.u64 %a, $str; call g; } }\n.entry k() { call f; }"

static bool try_ptx(struct bytes *input)
{
	const char *text = (char *)input->data;
	autofree char *alone = ptx_with_stand_ins(text, true);
	autofree char *moved = ptx_without_constants(text);
	autofree char *into = NULL;
	autofree char *from = NULL;
	assert_true(alone && strlen(moved) >= strlen(text));
	return accepted(ptx_splice(text, "f", PTX, "f", &into)) &&
	       accepted(ptx_splice(PTX, "f", text, "f", &from));
}

TEST(ptx)
{
	fuzz_text(try_ptx, PTX);
}

static bool try_flags(struct bytes *input)
{
	CLEANUP(words_free) struct words words = { 0 };
	CLEANUP(flags_free) struct flags flags = { 0 };
	words_split(&words, (char *)input->data);
	if (!accepted(flags_add(&flags, &words, "/")))
		return false;
	for (size_t i = 0; i < flags.options.count; i++)
		assert_null(strpbrk(flags.options.items[i], "$`\"'\\ ;&|<>()*?"));
	return true;
}

TEST(flags)
{
	fuzz_text(try_flags,
		  "-I 'a b' -DX=\\\"y\\\" -DN=1 -std c++17 -Xptxas -O1,-v --use_fast_math -o x");
}

static bool try_journal(struct bytes *input)
{
	CLEANUP(patch_list_free) struct patch_list patches = { 0 };
	if (!accepted(records_parse((char *)input->data, &patches)))
		return false;
	for (size_t i = 0; i < patches.count; i++)
		for (struct range *range = NULL; patch_next_range(&patches.items[i], &range);)
			assert_true(range->offset + range->size <= range->site.size);
	return true;
}

#define HUNK " hunk 6b00 256 " WORD WORD " 32"
#define EDIT "edit 1 1700000000" HUNK " " WORD " " WORD " annex 0x800 " WORD
#define REPLACEMENT "replacement 2 1700000000 6b00 6b00 2f00 " WORD WORD " 7f45" HUNK
#define PROBE "probe 3 1700000000 523400 00 00" HUNK
#define JUMP " range 0 0x1000 " WORD " " WORD " room 0x10 0x90"

static const char *const unbound[] = { EDIT "\n", REPLACEMENT "\n", PROBE "\n" };
static const char *const bound[] = {
	EDIT " binding trampoline 0 0x1 range 0 0x1000 binding trampoline 1 0x2 range 0 0x5000\n",
	REPLACEMENT " binding entry-jump 0 0x1" JUMP " kernel 0x1000 variable 7600 0x20 4\n",
	PROBE " binding trampoline 0 0x1" JUMP " counters 0x10 0x9800 0x9900\n",
};

static void assert_round_trip(const char *record, enum patch_state state)
{
	CLEANUP(patch_list_free) struct patch_list patches = { 0 };
	autofree char *text = xasprintf("cudalive-journal 2\n%s", record);
	assert_ok(records_parse(text, &patches));
	assert_int_equal(patch_list_in_place(&patches), 1);
	CLEANUP(patch_free) struct patch copy = patch_copy(patches.items);
	autofree char *again = record_of_patch(&copy);
	assert_string_equal(again, record);
	assert_int_equal(patch_state(&copy), state);
}

TEST(a_journal_keeps_patches_with_and_without_bindings)
{
	for (size_t i = 0; i < ARRAY_SIZE(bound); i++) {
		assert_round_trip(bound[i], PATCH_APPLYING);
		assert_round_trip(unbound[i], PATCH_WAITING);
	}
}

TEST(journals)
{
	autofree char *text = xasprintf("cudalive-journal 2\n%sgone 1 0 1\n%sapplied 2\n%s",
					bound[0], bound[1], bound[2]);
	fuzz_text(try_journal, text);
	fuzz_text(try_journal,
		  "cudalive-journal 1\nlast 1\npatch 2 1700000000 6b00 0 0x1 0x1000 256 " WORD WORD
		  " 32 " WORD " " WORD "\nreplacement 2 6b00 6b00 2f00 " WORD WORD
		  " 7f45 0x10 0x90 1 0x1000 7600 0x20 4\napplied 2\ngone 2 0\nreverting 2\n");
	fuzz_text(try_journal, "cudalive-journal 1\narena 0 0x9000 4096 0x5 host\npatch 1 "
			       "1700000000 6b00 0 0x1 0x1000 256 " WORD WORD " 32 " WORD " " WORD
			       "\nprobe 1 523400 00 00 0x10 0x90 0x10 0x9800 0x9900\n");
}

static bool try_expression(struct bytes *input)
{
	const char *text = (char *)input->data;
	CLEANUP(recipe_free) struct recipe values = { 0 };
	CLEANUP(recipe_free) struct recipe condition = { 0 };
	bool listed = accepted(recipe_parse(text, NULL, NULL, &values)),
	     tested = accepted(recipe_parse(NULL, text, NULL, &condition));
	const struct term *term;
	for (size_t i = 0;
	     (listed || tested) && (term = recipe_term(listed ? &values : &condition, i)); i++)
		assert_non_null(term->type);
	return listed || tested;
}

TEST(expressions)
{
	fuzz_text(try_expression, "R4:f32, shared[0x40]:u8,UR4:x64,P0,threadIdx.x");
	fuzz_text(try_expression, "tid.x==0 && R4:f32 > -1.5e3 || !P0 && shared[8]:s32<=R2");
}

static bool try_patch_file(struct bytes *input)
{
	CLEANUP(patchset_free) struct patchset set = { 0 };
	autojson json_t *file = json_loads((char *)input->data, 0, NULL);
	return file && accepted(patchfile_read(file, &set));
}

TEST(patch_files)
{
	fuzz_text(try_patch_file,
		  "{\"format\":\"cudalive-patches\",\"version\":1,\"kernels\":[{\"name\":\"k\","
		  "\"size\":256,"
		  "\"sha256\":\"" WORD WORD
		  "\",\"changes\":[{\"offset\":\"0x10\",\"before\":\"00\",\"after\":\"01\"}]}]}");
}

static struct error *echo(const struct method *method, json_t *params, json_t **result)
{
	*result = json_pack("[sO]", method->name, params);
	return NULL;
}

static bool try_message(struct bytes *input)
{
	autofree char *reply = jsonrpc_serve((char *)input->data, input->size, echo);
	autojson json_t *parsed = reply ? json_loads(reply, 0, NULL) : NULL;
	assert_true(!reply || (parsed && !strchr(reply, '\n')));
	return reply && !strstr(reply, "\"error\"");
}

TEST(messages)
{
	fuzz_text(try_message, "[{\"jsonrpc\":\"2.0\",\"id\":1,\"method\":\"code.write\","
			       "\"params\":{\"ranges\":[{\"at\":\"k\","
			       "\"bytes\":\"00\"}]}},{\"jsonrpc\":\"2.0\",\"method\":\"patch."
			       "revert\",\"params\":[7,[1,2]]}]");
}

static bool try_sass(struct bytes *input)
{
	CLEANUP(source_free) struct source source = { 0 };
	source_read((char *)input->data, &source);
	descriptors_name(80, &source, 0);
	source_place(&source, 0, true);
	for (size_t i = 0, column; i < source.count; i++) {
		struct instruction instruction;
		if (!accepted(source_parse(&source, &source.statements[i], &instruction, &column)))
			return false;
		struct usage usage = usage_of(&instruction);
		assert_true(usage.read_count <= instruction.value_count);
	}
	return accepted(source_errors(&source));
}

TEST(sass)
{
	fuzz_text(try_sass, ".target sm_90\ntop: /*0010*/ [stall=2 wait=0,1] @!P0 LDG.E R2, "
			    "desc[UR4][RZ+-0x8] ; // x\r\n"
			    "FFMA R1, -|R2|.reuse, 1.5e3, +INF\nDEPBAR {3,2}\nBRA `(top) (* a "
			    "*)\nULDC.64 UR36, c[0][0x118]\nCALL.REL end\nR2UR UR6, R2\nSTG.E "
			    "[R2.64], R0\nBRA end\nend:");
}

static struct capture sample_capture(void)
{
	static const uint64_t pointers[] = { 0x7f0000000100, 0x7f0000001008 };
	static struct span regions[] = { { 0x7f0000000100, 0x7f0000000200 },
					 { 0x7f0000001000, 0x7f0000003000 } };
	static struct captured_variable variable = { "gain", 0x7f0000002000, 4 };
	struct captured_kernel kernel = { "scale",
					  { (uint8_t *)"cubin", 5 },
					  { (uint8_t *)pointers, sizeof pointers } };
	return (struct capture){ 90, 1024, kernel, kernel, regions, &variable, ARRAY_SIZE(regions),
				 1 };
}

/* The buffers of any capture that is accepted cover its memory exactly. */
static bool try_description(struct bytes *input)
{
	CLEANUP(capture_free) struct capture capture = { 0 };
	if (!accepted(capture_parse(input, &capture)))
		return false;
	assert_ok(memory_make(capture.size, &capture.before));
	struct buffers buffers = buffers_of(
		&capture, &(struct parameter){ 0, (uint32_t)capture.kernel.arguments.size }, 1);
	uint64_t covered = 0;
	for (size_t i = 0; i < buffers.count; covered += buffers.items[i++].size)
		assert_int_equal(buffers.items[i].offset, covered);
	assert_int_equal(covered, capture.size);
	free(buffers.items);
	return true;
}

static char capture_path[] = "/tmp/cudalive-fuzz-XXXXXX";

static bool try_capture_file(struct bytes *input)
{
	CLEANUP(capture_free) struct capture capture = { 0 };
	assert_ok(file_replace(capture_path, input->data, input->size));
	return accepted(capture_read(capture_path, NULL, &capture));
}

TEST(captures)
{
	struct capture sample = sample_capture();
	CLEANUP(bytes_free) struct bytes description = capture_describe(&sample), file = { 0 };
	CLEANUP(capture_free) struct capture capture = { 0 };
	fuzz(try_description, description.data, description.size, ROUNDS / 4);
	close(mkstemp(capture_path));
	assert_ok(capture_parse(&description, &capture));
	assert_ok(memory_make(capture.size, &capture.before));
	assert_ok(memory_make(capture.size, &capture.after));
	capture.after.data[0x100] = 1;
	assert_ok(capture_write(&capture, capture_path, &(uint64_t){ 0 }));
	assert_ok(file_read(capture_path, SIZE_MAX, &file));
	fuzz(try_capture_file, file.data, file.size, ROUNDS / 20);
	unlink(capture_path);
}

static bool try_condition(struct bytes *input)
{
	struct signature signature = { &(struct formal){ "n", .kind = TYPE_SIGNED, 4 }, 1, true };
	struct launch_condition condition;
	return accepted(launch_condition_compile((char *)input->data, &signature, &condition));
}

static bool try_sweep(struct bytes *input)
{
	CLEANUP(sweep_free) struct sweep sweep = { 0 };
	if (!accepted(sweep_parse((char *)input->data, &sweep)))
		return false;
	free(sweep_substitute(&sweep, sweep.combinations - 1, (char *)input->data));
	return true;
}

TEST(conditions_and_sweeps)
{
	fuzz_text(try_condition, "grid.x > 100 && cdiv(n, 4) != block.x*2 && arg0<=7");
	fuzz_text(try_sweep, "BLOCK=64,128, 256 num_stages = 2,3");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(text),
		cmocka_unit_test(locations),
		cmocka_unit_test(cubins),
		cmocka_unit_test(journals),
		cmocka_unit_test(a_journal_keeps_patches_with_and_without_bindings),
		cmocka_unit_test(patch_files),
		cmocka_unit_test(messages),
		cmocka_unit_test(sass),
		cmocka_unit_test(objects),
		cmocka_unit_test(expressions),
		cmocka_unit_test(ptx),
		cmocka_unit_test(flags),
		cmocka_unit_test(captures),
		cmocka_unit_test(conditions_and_sweeps),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
