/* Which kernels a change to a source's host code stands in the way of. */
#include "compiler/host_changes.h"
#include "random.h"
#include "unit.h"

/* In a source, `OLD|NEW` between backquotes is the edit. A form feed ends a header. */
static struct source_snapshot version_of(const char *marked, bool new)
{
	struct source_snapshot snapshot = { xcalloc(3, sizeof *snapshot.files), 3 };
	char *text = xstrdup(marked), *out = text;
	for (int part = 0; *marked; marked++) {
		if (*marked == '`' || (*marked == '|' && part == 1))
			part = (part + 1) % 3;
		else if (!part || part == 1 + new)
			*out++ = *marked;
	}
	*out = 0;
	char *feed = strchr(text, '\f');
	snapshot.files[SNAPSHOT_FLAGS] =
		(struct snapshot_file){ xstrdup("the flags"), xstrdup("") };
	snapshot.files[SNAPSHOT_SOURCE] =
		(struct snapshot_file){ xstrdup("/k.cu"), xstrdup(feed ? feed + 1 : text) };
	*(feed ? feed : text) = 0;
	snapshot.files[2] = (struct snapshot_file){ xstrdup("/k.h"), text };
	return snapshot;
}

static struct host_changes *changes_of(const char *marked)
{
	CLEANUP(source_snapshot_free) struct source_snapshot old = version_of(marked, false);
	CLEANUP(source_snapshot_free) struct source_snapshot new = version_of(marked, true);
	return host_changes_find(&old, &new);
}

/* `expected` has "a" and "b" for those kernels if they are refused, and "h" for a host change. */
static void check(const char *expected, const char *marked)
{
	CLEANUP(host_changes_free) struct host_changes *changes = changes_of(marked);
	autofree char *found = xstrdup("");
	for (size_t i = 0; i < 2; i++) {
		autofree char *launch = host_changes_in_launch(changes, i ? "b" : "a");
		autofree char *shared = host_changes_shared_with(changes, i ? "b" : "a");
		append_text(&found, "%s", !launch && !shared ? "" : i ? "b" : "a");
	}
	autofree char *any = host_changes_any(changes);
	append_text(&found, "%s", any ? "h" : "");
	if (strcmp(found, expected) != 0)
		fail_msg("'%s' and not '%s' for:\n%s", found, expected, marked);
}

#define A "__global__ void a(int *p) { p[0] = 1; }\n"
#define B "__global__ void b(int *p) { p[0] = 2; }\n"
#define RUN(threads) "int main() { a<<<1, " threads ">>>(p); b<<<1, 64>>>(p); }\n"
#define USES(text) "__global__ void a(int *p) { p[0] = " text "; }\n" B

TEST(layout_and_device_code_are_no_host_change)
{
	check("", A B "int main() { a<<<`1,|1 /* 2 */ ,\n` 256>>>(p); `|// a<<<\\\n2>>>\n` }");
	check("", A B "int main() { a`<<<|<< <`1, 256`>>>|>> >`(p); }");
	check("", "`|#include <cstdio>\n`" USES("`1|2`") RUN("256"));
	check("", "#define G `1|2`\nconstexpr int H = G;\n" USES("H") RUN("256"));
	check("", "__device__ int f() { return `1|2`; }\n" USES("f()") RUN("256"));
	check("", "constexpr int f() { return `1|2`; }\n" USES("f()") RUN("256"));
	check("",
	      "__constant__ int g = `1|2`;\n" USES("g") "int main() { set(g); a<<<1, 1>>>(p); }");
	check("",
	      "#define I __device__\n#define D I inline\nD int f() { return `1|2`; }" A B RUN("1"));
	check("", "__global__ void `|__launch_bounds__(256) `a(int *`p|q`) {}\n" B RUN("256"));
	check("", "struct Op { int n; `|__device__ int g() { return 1; }` __device__ int f() "
		  "{ return `1|2`; } };\n" A B RUN("sizeof(Op)"));
	check("", A B "int main() { a<<<1, 1>>>([] __device__ (int x) { return `1|2`; }); }");
	check("", "#define K(n) __global__ void n() { f(`1|2`); }\nK(a) K(b)\n" RUN("256"));
	check("", "#define K(n) __global__ void n()\nK(a) { f(`1|2`); }\n" B RUN("256"));
	check("", "struct Sum { float p`|, q`; };\n" USES("sizeof(Sum)") RUN("256"));
	check("", "`|using namespace cooperative_groups;`\n" A B RUN("256"));
	check("", "namespace x { enum { G }; }\n#define M(G) G\ninline int lib(int G) { return "
		  "M(G); }\f#include \"k.h\"\nconst int G = `1|2`;\n" USES("G") RUN("lib(1)"));
	check("", "__global__ void a(int *p) {\n`|#if FAST\nf();\n#endif\n`}\n" B RUN("256"));
}

TEST(a_launch_refuses_its_own_kernel)
{
	check("ah", A B RUN("`256|512`"));
	check("ah",
	      "namespace n { extern \"C\" { " A "} }" B "void f() { n::a<<<1, `1|2`>>>(p); }");
	check("ah", "template <class T, int N = 1> __global__ void a(T *p) {}\n" B
		    "int main() { a<pair<int, int>, `1|2`><<<1, 1>>>(p); b<<<1, 1>>>(p); }");
	check("ah", A B "void f(int *p) { int t = `1|2`; a<<<1, t>>>(p); }\n"
			"void g(int *p) { b<<<1, 1>>>(p); }\nint main() { f(p); g(p); }");
	check("ah", A B "void f() { cudaLaunchKernel((void *)a, 1, `1|2`, v); }\n"
			"void g() { b<<<1, 1>>>(p); }\nint main() { f(); g(); }");
	check("ah", A B "void f() { c.blockDim = `1|2`; cudaLaunchKernelEx(&c, a, p); }"
			"void g() { b<<<1, 1>>>(p); }");
	check("ah", A B "void f() { cudaLaunchCooperativeKernel(a, `1|2`, 1, v); }"
			"void g() { b<<<1, 1>>>(p); }");
	check("ah", "__global__ void a(int n = `1|2`) {}\n" B RUN("1"));
	check("ah", A B "void f() { `a<<<1, t>>>(p); t = 2;|t = 2; a<<<1, t>>>(p);` }");
	check("ah", A B "void f() { `a<<<1, 1>>>(p);|` }");
	check("h", A B "int version() { return `1|2`; }\n" RUN("1"));
	check("h", A B "struct Log { void say() { puts(\"`x y|x  y`\"); } };\n" RUN("1"));
}

#define LAMBDA(captures, body)                                                                     \
	A B "void f(int *x, int *y) { constexpr int K = 2; int i = N, m = 0; a<<<N, "              \
	    "1>>>([" captures "] __device__ (int i) { " body " }); }"

TEST(a_launch_depends_on_what_its_lambda_captures)
{
	check("ah", LAMBDA("=", "`x|y`[i] = 1;"));
	check("ah", LAMBDA("=", "`x[i] = y[i]|y[i] = x[i]`;"));
	check("ah", LAMBDA("=", "x[i] = 2 * `1|m`;"));
	check("", LAMBDA("=", "x[i] = y[i] `|+ x[0] * y[i] + K + N + s.m`;"));
	check("", LAMBDA("=", "`|int m = 1;` x[i] = `1|m`;"));
	check("", LAMBDA("x, y", "`x[i] = y[i]|y[i] = x[i]`;"));
}

TEST(a_launch_depends_on_its_constants)
{
	static const char *const definitions[] = {
		"#define T `256|512`\n",
		"#define U `256|512`\n#define T (U)\n",
		"constexpr int U = `8|9`, T = 1 << U;",
		"static const unsigned U = `1|2`; const auto T{ U };",
		"enum : int { S, U = `1|2` }; enum class E { T = U };",
		"dim3 T(`1|2`, 1);",
		"int T[] = { `1|2` };",
		"using T = Tile<`1|2`, 1>;",
		"typedef struct __align__(8) { char c[`1|2`]; } T;",
		"template <> struct T<1> : Base { enum { V = `1|2` }; };",
		"template <class X> constexpr int T = `1|2`;",
		"__host__ __device__ inline int T(int n) { return n / `1|2`; }",
		"__device__ constexpr int T = `1|2`;",
		"static auto T(int n) noexcept -> std::pair<int, int> { return { `1|2`, n }; }",
		"struct T { T(); int n; }; T::T() : n{ `1|2` } {}",
		"int (*T)(int) = `f|g`;",
		"#if `0|1`\n#define T 512\n#else\n#define T 256\n#endif\n",
		"`|#define BIG\n`#ifdef SMALL\n#elif defined(BIG)\nconst int T = 2;\n#endif\n",
		"#define U 1\n`const int T = U;|`\n#undef U\n#define U 2\n`|const int T = U;`",
		"namespace x { int T; } namespace y { int T; } using namespace `x|y`;",
		"#define DECLARE(name, value) const int name = value\nDECLARE(T, `1|2`);",
		"#define SIZE_x `1|2`\n#define T(n) SIZE_##n\n",
		"`const int T = 1;|`",
		"const char *s = R\"x(\" /* )x\"; const int U = 1'000, T = `1|2`; // */\n",
		"const int U = `1|2`;\f#include \"k.h\"\nconst int T = U;",
		"extern const int U; int T() { return U; }\fconst int U = `1|2`;",
		"#define T (U)\f#include \"k.h\"\nconst int U = `1|2`;",
		"int T; void configure() { T = `1|2`; }",
	};
	for (size_t i = 0; i < ARRAY_SIZE(definitions); i++) {
		autofree char *text = xasprintf("%s\n" A B RUN("T"), definitions[i]);
		check("ah", text);
	}
}

TEST(a_launch_depends_on_callers_helpers_and_macros)
{
	check("ah", A B "void f(int t) { a<<<1, t>>>(p); } void g() { f(`1|2`); }"
			"void h() { b<<<1, 1>>>(p); }");
	check("ah", A B "template <class K> void go(K k) { k<<<1, `1|2`>>>(p); }"
			"void f() { go(a); } void g() { b<<<1, 1>>>(p); }");
	check("ah", A B "#define GO(k) k<<<1, `1|2`>>>(p)\n"
			"void f() { GO(a); } void g() { b<<<1, 1>>>(p); }");
	check("ah", A B "struct S { int t = `1|2`; void f(); }; void S::f() { a<<<1, t>>>(p); }"
			"void g() { b<<<1, 1>>>(p); }");
	check("abh", A B "void f(C *c) { c->t = `1|2`; b<<<1, 1>>>(p); }"
			 "int main() { f(&c); a<<<1, c.t>>>(p); }");
	check("abh", A B "int main() { int t = `1|2`; a<<<1, t>>>(p); b<<<1, t>>>(p); }");
	check("abh", "const int N = `1|2`;\n" A "__global__ void b(int *p) { p[N] = 0; }"
		     "void f() { a<<<1, N>>>(p); } void g() { b<<<1, 1>>>(p); }");
}

TEST(doubt_refuses)
{
	check("abh", A B "void f() { cuLaunchKernel(find(\"a\"), `1|2`); }");
	check("abh", A B "void f() { table[i]<<<1, `1|2`>>>(p); }");
	check("abh", A B "#if 0\n}\n#endif\n" RUN("`1|2`"));
	check("ah",
	      "#if X\n__global__ void a(int *p) {\n#else\n__global__ void a(long *p) {\n#endif\n"
	      "}\n" B RUN("`1|2`"));
	check("ah", "#define K(n) __global__ void n() {}\nK(a) K(b)\n"
		    "void f() { a<<<1, `1|2`>>>(); } void g() { b<<<1, 1>>>(); }");
}

TEST(a_change_is_named_with_its_place)
{
	CLEANUP(host_changes_free)
	struct host_changes *changes =
		changes_of("/*\n*/\n#define T `1|2`\f" A B "void f() { a<<<1, T>>>(p); }\n"
			   "void g() { b<<<1, `1|2`>>>(p); }");
	autofree char *a = host_changes_in_launch(changes, "a");
	autofree char *b = host_changes_in_launch(changes, "b");
	assert_string_equal(a, "T has changed at k.h:3");
	assert_string_equal(b, "the launch of b has changed at k.cu:4");
}

static char *repeated(const char *piece, size_t times)
{
	char *text = xcalloc(times * strlen(piece) + 1, 1), *end = text;
	while (times--)
		end = stpcpy(end, piece);
	return text;
}

/* At these sizes a quadratic step takes minutes, and recursion overflows the stack. */
TEST(cost_is_linear)
{
	static const char *const pieces[][2] = {
		{ "namespace n {", "}" },
		{ "{", "}" },
		{ "<<<", "" },
		{ "x><<<1>>>(p)", "" },
		{ "#if X\n", "" },
		{ "int v; void f() { v; f(); }", "" },
		{ "R\"", "" },
		{ "__device__ {", "}" },
	};
	double start = now_ms();
	for (size_t i = 0; i < ARRAY_SIZE(pieces); i++) {
		autofree char *front = repeated(pieces[i][0], 30000);
		autofree char *back = repeated(pieces[i][1], 30000);
		autofree char *text = xasprintf(A B RUN("`1|2`") "%s%s", front, back);
		check("ah", text);
	}
	assert_true(now_ms() - start < 30000);
}

TEST(any_text_is_read_and_equals_itself)
{
	static const char *const pieces[] = { "(",	     ")",	    "{",
					      "}",	     "()",	    "{}",
					      "[]",	     "<",	    ">",
					      "<<<",	     ">>>",	    ";",
					      ",",	     "=",	    ":",
					      "::",	     "*",	    " a ",
					      " M ",	     "\n",	    "\n#if ",
					      "\n#else",     "\n#endif",    "\n#define ",
					      "\n#",	     "##",	    " struct ",
					      " enum ",	     " namespace ", " extern ",
					      " operator ",  " void ",	    "\\",
					      "\"",	     "'",	    "R\"",
					      "/*",	     "//",	    " __device__ ",
					      " __global__ " };
	uint64_t seed = 1;
	for (int round = 0; round < 3000; round++) {
		autofree char *text = xstrdup("");
		for (int i = 0; i < round % 24; i++)
			append_text(&text, "%s", pieces[random_below(&seed, ARRAY_SIZE(pieces))]);
		check("", text);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(layout_and_device_code_are_no_host_change),
		cmocka_unit_test(a_launch_refuses_its_own_kernel),
		cmocka_unit_test(a_launch_depends_on_what_its_lambda_captures),
		cmocka_unit_test(a_launch_depends_on_its_constants),
		cmocka_unit_test(a_launch_depends_on_callers_helpers_and_macros),
		cmocka_unit_test(doubt_refuses),
		cmocka_unit_test(a_change_is_named_with_its_place),
		cmocka_unit_test(cost_is_linear),
		cmocka_unit_test(any_text_is_read_and_equals_itself),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
