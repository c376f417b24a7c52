/* Shapes from requests and comments. The kernels are those of signatures.cu, whatever a text says.
 */
#include "compiler/kernel_heads.h"
#include "cubin/mangling.h"
#include "fuzz.h"
#include "linker/pick.h"
#include "linker/reshape.h"

#define GEMM "_Z4gemmiifPKfPfm"
#define TILED "_Z5tilediifPKfPfm"
#define NARROW "_Z6narrowPftd4Mode"
#define GEMM_TEXT                                                                                  \
	"__global__ void gemm(int M, int N, float alpha, const float *A, float *C, size_t pitch) " \
	"{}\n"
#define TILED_TEXT                                                                                 \
	"__global__ void __launch_bounds__(256)\ntiled(int m, int n, float alpha, "                \
	"float const *__restrict__ a, float c[], std::size_t pitch = f(1, 2)) {}\n"
#define NARROW_TEXT                                                                                \
	"__global__ void narrow(float *C, unsigned short tiles, double scale, Mode mode) {}\n"
#define PLAIN_TEXT "extern \"C\" __global__ void plain(float *out, uint32_t count, float f) {}\n"

static struct resident_module resident_module;
static struct module module;
static char *ptx;

static int open_kernels(void **state __attribute__((unused)))
{
	struct bytes image = { 0 };
	assert_ok(file_read(PROGRAMS "/signatures.cubin", SIZE_MAX, &image));
	assert_ok(file_read_text(PROGRAMS "/signatures.ptx", SIZE_MAX, &ptx));
	assert_ok(object_open(&image, &resident_module.compiled));
	for (size_t i = 0; i < resident_module.compiled.cubin.function_count; i++)
		APPEND(module.functions, module.function_count)->elf =
			resident_module.compiled.cubin.functions[i];
	resident_module.module = &module;
	return 0;
}

static void take_source(struct build *build, const char *text)
{
	assert_ok(build_take(build, "/nowhere/new.cu",
			     &(struct bytes){ (uint8_t *)xstrdup(text), strlen(text) }));
}

struct request {
	const char *old, *new; /* mangled; the second may be NULL for the same */
	const char *source, *flags, *baseline;
	bool has_ptx;
};

/* Gives the shape as flags. */
static struct error *resolve(struct request request, char **ret)
{
	CLEANUP(build_free) struct build build = { 0 };
	CLEANUP(build_free) struct build baseline = { 0 };
	CLEANUP(shape_text_free) struct shape_text given = { 0 };
	CLEANUP(shape_text_free) struct shape_text text = { 0 };
	CLEANUP(shape_text_free) struct shape_text text_again = { 0 };
	struct shape shape, again;
	take_source(&build, request.source ? request.source : "");
	take_source(&baseline, request.baseline ? request.baseline : "");
	if (request.has_ptx)
		*APPEND(build.products, build.product_count) =
			xmemdup(&(struct product){ .ptx = xstrdup(ptx) }, sizeof(struct product));
	assert_ok(shape_flags_parse(request.flags ? request.flags : "", &given, NULL, NULL));
	struct reshape reshape = { &given,
				   &build,
				   &baseline,
				   &resident_module.compiled,
				   request.new ? request.new : request.old,
				   &resident_module,
				   resident_module_function(&resident_module, request.old) };
	assert_non_null(reshape.kernel);
	TRY(reshape_resolve(&reshape, &text, &shape));
	reshape = (struct reshape){ &text,	   &(struct build){ .kind = BUILD_CUBIN },
				    NULL,	   reshape.object,
				    reshape.from,  &resident_module,
				    reshape.kernel };
	assert_ok(reshape_resolve(&reshape, &text_again, &again));
	assert_memory_equal(&shape, &again, sizeof shape);
	assert_true(shape_text_equal(&text, &text_again));
	*ret = xstrdup("");
	for (size_t i = 0; i < SHAPE_PARTS; i++)
		if (text.parts[i])
			append_text(ret, "%s--%s %s", **ret ? " " : "", shape_part_names[i],
				    text.parts[i]);
	return NULL;
}

static void expect(const char *wanted, struct request request)
{
	autofree char *flags = NULL;
	assert_ok(resolve(request, &flags));
	assert_string_equal(flags, wanted);
}

static void expect_error(enum error_code code, const char *part, struct request request)
{
	autofree char *flags = NULL;
	assert_error(resolve(request, &flags), code, part);
}

#define EXPECT(wanted, ...) expect(wanted, (struct request){ __VA_ARGS__ })
#define EXPECT_ERROR(code, part, ...) expect_error(code, part, (struct request){ __VA_ARGS__ })

TEST(a_comment_is_read_in_each_of_its_forms)
{
	static const char *const above[] = {
		"// cudalive: --block 256 --grid 'cdiv(N,128)'\n",
		"//cudalive:--block=256 --grid=\"cdiv(N, 128)\"\r\n\r\n",
		"\xef\xbb\xbf/// CUDALIVE: --block 256 --grid cdiv(N, 128)\r",
		"// Tiles.\n// cudalive: --block 256\n// More.\n\t// cudalive: --grid "
		"cdiv(N,128)\n",
		"// cudalive: --block 256\n//           --grid cdiv(N,128)\n",
		"// cudalive: --block 256 \\\n --grid cdiv(N,128)\n",
		"/* cudalive: --block 256 --grid cdiv(N,128) */ ",
		"/**\n * It's tiled.\n * cudalive: --block 256\n * cudalive: --grid cdiv(N,128)\n "
		"**/\n",
		"#define X 1\n// cudalive: --block 256 --grid cdiv(N,128)\nextern \"C++\"\nstatic ",
		"// cudalive: --block 256 --grid cdiv(N,128)\nextern \"C++\" {\n",
		"const char *s = R\"(\n// cudalive: --shared 1\n)\", c = '\"';\n"
		"// cudalive: --block 256 --grid cdiv(N,128)\n// // cudalive: --shared 2\n",
	};
	for (size_t i = 0; i < ARRAY_SIZE(above); i++) {
		autofree char *source = xasprintf("%s%s", above[i], GEMM_TEXT);
		EXPECT("--grid cdiv(arg1,128) --block 256", GEMM, NULL, source);
	}
	EXPECT("--grid arg2", "_Z4fillIfLi4EEvPT_S0_i", NULL,
	       "#define KERNEL __global__\n// cudalive: --grid length\n"
	       "template <typename T, int WIDTH = (1 > 2)>\n"
	       "KERNEL void fill(T *out, T value, int length) {}");
	EXPECT("", GEMM, NULL, GEMM_TEXT "// cudalive: --block 256\n" TILED_TEXT);
}

TEST(each_part_of_a_request_beats_that_of_the_comment)
{
	EXPECT("--grid arg0 --block 64", GEMM, NULL,
	       "// cudalive: --block 256 --grid M\n" GEMM_TEXT, "--block 64");
}

TEST(a_mistake_in_a_comment_has_its_file_and_line)
{
	EXPECT_ERROR(ERR_COMPILE, "/nowhere/new.cu:2: a cudalive: comment has no flag --blocks",
		     GEMM, NULL, "\n// cudalive: --blocks 256\n" GEMM_TEXT);
	EXPECT_ERROR(ERR_COMPILE, "new.cu:3: --block is given twice", GEMM, NULL,
		     "/*\n * cudalive: --block 1\n * cudalive: --block 2 */\n" GEMM_TEXT);
	EXPECT_ERROR(ERR_COMPILE, "new.cu:2: --grid 'K', at character 1: K is not known", GEMM,
		     NULL, "// cudalive: --block 1\n// cudalive: --grid K\n" GEMM_TEXT);
}

TEST(comments_above_no_kernel_are_listed)
{
	CLEANUP(build_free) struct build build = { 0 };
	CLEANUP(words_free) struct words warnings = { 0 };
	take_source(&build,
		    "// cudalive: --block 1\n"
		    "#include <cstdio>\n"
		    "// cudalive: --block 3\n"
		    "__global__ void gemm(int, int, float, const float *, float *, size_t);\n"
		    "// cudalive: --block 5\n"
		    "__device__ int f(int x) { // cudalive: --block 6\n"
		    "} // cudalive: --block 7\n" GEMM_TEXT "// cudalive: --block 9\n" TILED_TEXT
		    "// cudalive: --block 12");
	reshape_warn_of_strays(&build, &warnings);
	static const int lines[] = { 1, 3, 5, 6, 7, 12 };
	assert_int_equal(warnings.count, ARRAY_SIZE(lines));
	for (size_t i = 0; i < ARRAY_SIZE(lines); i++) {
		autofree char *start = xasprintf("/nowhere/new.cu:%d: this cudalive:", lines[i]);
		assert_true(starts_with(warnings.items[i], start));
	}
	assert_false(reshape_is_stated(&build, GEMM));
	assert_true(reshape_is_stated(&build, TILED));
}

TEST(a_name_may_have_one_letter)
{
	CLEANUP(build_free) struct build build = { 0 };
	take_source(&build, "// cudalive: --args ''\n__global__ void k() {}\n"
			    "// cudalive: --block 1\n__global__ void j() {}");
	assert_true(reshape_states_args(&build, "_Z1kv"));
	assert_true(reshape_is_stated(&build, "_Z1jv") && !reshape_states_args(&build, "_Z1jv"));
}

TEST(overloads_have_their_own_comments_and_names)
{
	static const char source[] =
		"// cudalive: --grid rows\n__global__ void twin(const float *in, int rows) {}\n"
		"namespace inner {\n// cudalive: --grid depth*3\n"
		"__global__ void twin(float *out, int depth) {}\n}\n"
		"// cudalive: --grid columns*2\n__global__ void twin(float *out, int columns) {}\n";
	EXPECT("--grid arg1", "_Z4twinPKfi", NULL, source);
	EXPECT("--grid arg1*2", "_Z4twinPfi", NULL, source);
	EXPECT("--grid arg1*3", "_ZN5inner4twinEPfi", NULL, source);
	EXPECT_ERROR(ERR_COMPILE, "new.cu:3 and /nowhere/new.cu:5 both define gemm", GEMM, NULL,
		     "#if A\n// cudalive: --block 1\n" GEMM_TEXT "#else\n" GEMM_TEXT "#endif\n");
}

TEST(names_come_from_either_kernel_or_from_the_baseline)
{
	EXPECT("--grid arg0,arg1", GEMM, TILED, TILED_TEXT, "--grid m,n");
	EXPECT("--grid arg0,arg1", GEMM, TILED, GEMM_TEXT TILED_TEXT, "--grid M,n");
	EXPECT("--grid arg0,unsigned(arg5)", GEMM, TILED, "", "--grid M,pitch", GEMM_TEXT);
	EXPECT("--grid unsigned(arg1)", "plain", NULL, PLAIN_TEXT, "--grid count");
}

TEST(a_doubtful_name_is_not_offered)
{
	static const char swapped[] = "__global__ void gemm(int N, int M, float alpha, const float "
				      "*A, float *C, size_t p) {}";
	static const char *const sources[] = {
		"__global__ void gemm(SIZES, float M, const float *A, float *C, size_t pitch) {}",
		"__global__ void gemm(int M, long N, float a, const float *A, float *C, size_t p) "
		"{}",
		"__global__ void gemm(\n#if A\nint M, int N\n#else\nint N, int M\n#endif\n, float "
		"a) {}",
		"#if A\n" GEMM_TEXT
		"#else\n__global__ void gemm(int N, int M, float, const float *, "
		"float *, size_t) {}\n#endif\n",
	};
	for (size_t i = 0; i < ARRAY_SIZE(sources); i++)
		EXPECT_ERROR(ERR_INVALID_PARAMS, "M is not known", GEMM, NULL, sources[i],
			     "--grid M");
	EXPECT_ERROR(ERR_INVALID_PARAMS, "M is arg0 in one definition of the kernel and arg1", GEMM,
		     NULL, swapped, "--grid M", GEMM_TEXT);
	EXPECT_ERROR(ERR_INVALID_PARAMS, "N is not known", GEMM, NULL, swapped,
		     "--args N,M,alpha,A,C,p");
	EXPECT("--args arg1,arg0,arg2,arg3,arg4,arg5", GEMM, NULL, swapped,
	       "--args arg1,arg0,alpha,A,C,p");
	EXPECT("--args arg1,arg0,arg2,arg3,arg4,arg5", GEMM, NULL, swapped,
	       "--args N,M,alpha,A,C,pitch", GEMM_TEXT);
}

TEST(types_come_from_mangled_names_sources_and_ptx)
{
	EXPECT_ERROR(ERR_INVALID_PARAMS, "arg2 is a float", GEMM, NULL, "", "--grid arg2");
	EXPECT_ERROR(ERR_INVALID_PARAMS, "arg1 is a float", "_Z4fillIfLi4EEvPT_S0_i", NULL, "",
		     "--grid arg1");
	EXPECT_ERROR(ERR_INVALID_PARAMS, "arg0 is a struct", "_Z7records4Pair4Mode", NULL, "",
		     "--grid arg0");
	EXPECT_ERROR(ERR_INVALID_PARAMS, "out is a pointer", "plain", NULL, PLAIN_TEXT,
		     "--grid out");
	EXPECT_ERROR(ERR_INVALID_PARAMS, "arg2 is a float", "plain", NULL, "", "--grid arg2",
		     .has_ptx = true);
	EXPECT_ERROR(ERR_INVALID_PARAMS, "name the type", "plain", "plain_too", "",
		     "--args arg0,1,2");
	EXPECT("--args arg0,int32(1),float(2)", "plain", "plain_too", "", "--args arg0,1,2",
	       .has_ptx = true);
	EXPECT("--args arg0,uint32(1),float(2)", "plain_too", "plain", PLAIN_TEXT,
	       "--args arg0,1,2");
}

TEST(other_parameters_need_args)
{
	EXPECT_ERROR(ERR_INCOMPATIBLE,
		     "with --args, or restart the program\n  resident: 8 at 0, 4 at 8, 4 at 12\n"
		     "  new:      none",
		     "plain", "bare");
	EXPECT("--args ", "plain", "bare", "", "--args ''");
	EXPECT("--args arg4,uint16(cdiv(arg1,64)),double(0.5),int32(1)", GEMM, NARROW,
	       GEMM_TEXT "// cudalive: --args C, cdiv(N, 64), 0.5, 1\n" NARROW_TEXT,
	       .has_ptx = true);
	EXPECT_ERROR(ERR_INVALID_PARAMS, "parameter tiles is an integer with 2", GEMM, NARROW,
		     NARROW_TEXT, "--args arg4,arg1,0.5,arg0");
}

TEST(a_block_must_fit_the_launch_bounds)
{
	EXPECT("--block 16,16", GEMM, TILED, "", "--block 16,16");
	EXPECT_ERROR(ERR_INCOMPATIBLE, "at most 256 threads, and --block gives 512", GEMM, TILED,
		     "", "--block 32,16");
}

/* The new code for a program's only kernel, or NULL. */
static const char *picked(char *resident, const char *source, bool has_args)
{
	CLEANUP(build_free) struct build build = { 0 };
	CLEANUP(build_free) struct build compiled = { 0 };
	CLEANUP(pick_free) struct pick pick = { .has_args = has_args };
	struct function kernel = { { resident, .is_kernel = true } };
	struct module program = { .functions = &kernel, .function_count = 1 };
	const struct subject subject = { &program, resident, &kernel };
	take_source(&build, source);
	take_source(&compiled, ptx);
	if (has_args)
		free(pick_for_subject(&compiled, &(struct variant){ 90 }, &subject, NULL, &pick));
	const char *name =
		has_args ? pick.name : pick_in_object(&build, &resident_module.compiled, &subject);
	const struct cubin_function *found =
		name ? cubin_find(&resident_module.compiled.cubin, name) : NULL;
	return found ? found->name : NULL;
}

TEST(a_kernel_with_other_parameters_is_picked_only_with_args)
{
	assert_null(picked("_Z6narrowPf", "// cudalive: --block 1\n" NARROW_TEXT, false));
	assert_string_equal(picked("_Z6narrowPf", "// cudalive: --args 1\n" NARROW_TEXT, false),
			    NARROW);
	assert_string_equal(picked("_Z6narrowPf", "", true), NARROW);
	assert_string_equal(picked("narrow", "", true), NARROW);
	assert_string_equal(picked("_Z6narrowPVKftd4Mode", "", false), NARROW);
	assert_string_equal(picked("_ZN5inner4twinEPd", "", true), "_ZN5inner4twinEPfi");
	assert_null(picked("_Z4twinPd", "", true));
	assert_null(picked("_Z4fillIfLi8EEvPT_", "", true));
}

static bool take_text(struct bytes *input)
{
	struct snapshot_file file = { "new.cu", (char *)input->data };
	CLEANUP(kernel_heads_free)
	struct kernel_heads heads = kernel_heads_read(&(struct source_snapshot){ &file, 1 });
	CLEANUP(head_list_free) struct head_list list = kernel_heads_find(&heads, TILED);
	return list.count == 1 && list.items[0]->shape.parts[PART_GRID] && !heads.strays.count;
}

TEST(any_text_can_be_searched_for_kernels)
{
	static const char source[] = "#define F(x) R\"(x)\" // note\nnamespace a::b { " PLAIN_TEXT
				     "}\n/* cudalive: --block 8\n * --grid 'm' */\n"
				     "template <int N>\n#if 1\n#endif\n" TILED_TEXT;
	fuzz(take_text, source, strlen(source), 5000);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_comment_is_read_in_each_of_its_forms),
		cmocka_unit_test(each_part_of_a_request_beats_that_of_the_comment),
		cmocka_unit_test(a_mistake_in_a_comment_has_its_file_and_line),
		cmocka_unit_test(comments_above_no_kernel_are_listed),
		cmocka_unit_test(a_name_may_have_one_letter),
		cmocka_unit_test(overloads_have_their_own_comments_and_names),
		cmocka_unit_test(names_come_from_either_kernel_or_from_the_baseline),
		cmocka_unit_test(a_doubtful_name_is_not_offered),
		cmocka_unit_test(types_come_from_mangled_names_sources_and_ptx),
		cmocka_unit_test(other_parameters_need_args),
		cmocka_unit_test(a_block_must_fit_the_launch_bounds),
		cmocka_unit_test(a_kernel_with_other_parameters_is_picked_only_with_args),
		cmocka_unit_test(any_text_can_be_searched_for_kernels),
	};
	return cmocka_run_group_tests(tests, open_kernels, NULL);
}
