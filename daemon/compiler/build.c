#include "compiler/build.h"

#include <ctype.h>
#include <strings.h>

#include "base/file.h"
#include "compiler/frontend.h"
#include "compiler/ptx.h"
#include "compiler/ptx_edit.h"
#include "sass/fatbin.h"
#include "sass/toolkit.h"

struct error *build_take(struct build *build, const char *path, struct bytes *content)
{
	CLEANUP(bytes_free) struct bytes given = *content;
	char *text = NULL;
	*content = (struct bytes){ 0 };
	build->path = xstrdup(path);
	build->compiler = "none";
	if (is_cubin(&given)) {
		build->kind = BUILD_CUBIN;
		build->content = (struct bytes){ TAKE(given.data), given.size };
		return NULL;
	}
	autofree struct error *binary = file_decode_text(&given, path, &text);
	if (binary)
		return error_new(ERR_BAD_FORMAT,
				 "%s is neither text nor compiled code; give a .cu, .ptx or .cubin "
				 "file, or a "
				 "fatbin, object, library or program",
				 path);
	for (char *end = text; (end = strchr(end, '\r')); end++)
		if (end[1] != '\n')
			*end = '\n';
	build->content = (struct bytes){ (uint8_t *)text, strlen(text) };
	const char *suffix = strrchr(path, '.');
	if ((suffix && strcasecmp(suffix, ".ptx") == 0) || ptx_has_version(text)) {
		build->kind = BUILD_PTX;
		build->compiler = "ptxas";
	}
	return NULL;
}

struct error *build_read(struct build *build, const char *path)
{
	enum { LARGEST = 1 << 30 };
	struct bytes content = { 0 };
	struct bytes start = { (uint8_t[CUBIN_START_SIZE]){ 0 }, CUBIN_START_SIZE };
	TRY(file_read_start(path, &start));
	if (may_hold_fatbins(&start)) {
		build->path = xstrdup(path);
		build->compiler = "none";
		build->kind = BUILD_BUNDLE;
		build->content = bytes_copy("", 1);
		build->content.size = 0;
		return NULL;
	}
	TRY(file_read(path, LARGEST, &content));
	return build_take(build, path, &content);
}

void build_free(struct build *build)
{
	for (size_t i = 0; i < build->product_count; i++) {
		struct product *product = build->products[i];
		free((char *)product->variant.instance);
		free(product->ptx);
		object_free(&product->object);
		object_free(&product->unlinked);
		free(product);
	}
	free(build->products);
	if (build->bundle)
		build->free_bundle(build->bundle);
	if (build->heads)
		build->free_heads(build->heads);
	free(build->path);
	bytes_free(&build->content);
	flags_free(&build->flags);
}

static bool same_ptx(const struct variant *a, const struct variant *b)
{
	return a->arch == b->arch && a->specific == b->specific && a->separate == b->separate &&
	       a->by_nvrtc == b->by_nvrtc && !strcmp(a->arch_list, b->arch_list) &&
	       (a->instance && b->instance ? !strcmp(a->instance, b->instance)
					   : a->instance == b->instance);
}

static struct error *translate(struct build *build, const struct variant *variant, char **ret)
{
	const char *text = (char *)build->content.data;
	for (size_t i = 0; !*ret && i < build->product_count; i++)
		if (same_ptx(&build->products[i]->variant, variant))
			*ret = xstrdup(build->products[i]->ptx);
	if (!*ret && build->kind == BUILD_PTX)
		*ret = xstrdup(text);
	if (*ret || build->kind == BUILD_CUBIN)
		return NULL;
	if (build->kind == BUILD_BUNDLE)
		return error_new(ERR_BAD_FORMAT, "%s cannot be used here; give a source file",
				 build->path);
	autofree char *whole =
		xasprintf("%s\n%s", text, variant->instance ? variant->instance : "");
	double start = now_ms();
	struct error *err = frontend_run(
		&(struct translation){ build->path, whole, &build->flags, variant->arch,
				       variant->specific, variant->arch_list, variant->separate,
				       variant->by_nvrtc },
		ret, &build->compiler);
	build->compile_ms += now_ms() - start;
	return err;
}

static struct error *find_product(struct build *build, const struct variant *variant,
				  struct product **ret)
{
	struct product fresh = { *variant };
	for (size_t i = 0; i < build->product_count; i++) {
		const struct variant *made = &(*ret = build->products[i])->variant;
		if (build->kind == BUILD_CUBIN ||
		    (same_ptx(made, variant) && made->portable == variant->portable &&
		     made->tabled == variant->tabled && made->registers == variant->registers))
			return NULL;
	}
	TRY(translate(build, variant, &fresh.ptx));
	fresh.variant.instance = variant->instance ? xstrdup(variant->instance) : NULL;
	*ret = *APPEND(build->products, build->product_count) = xmemdup(&fresh, sizeof fresh);
	return NULL;
}

struct error *build_ptx(struct build *build, const struct variant *variant, const char **ret)
{
	struct product *product = NULL;
	TRY(find_product(build, variant, &product));
	*ret = product->ptx;
	return NULL;
}

static struct error *other_arch(const struct build *build, uint32_t found, uint32_t wanted)
{
	return error_new(ERR_INCOMPATIBLE,
			 "%s is for sm_%u, and the resident code for sm_%u; build it with "
			 "-arch=sm_%u, or give its source",
			 build->path, found, wanted, wanted);
}

static struct error *open_result(const struct build *build, struct tool_output *output,
				 struct object *ret)
{
	if (!output->succeeded)
		return compile_failure(build->path, (char *)output->err.data);
	return object_open(&output->out, ret);
}

static struct error *assemble(const struct build *build, struct product *product)
{
	const struct variant *variant = &product->variant;
	CLEANUP(words_free) struct words command = { 0 };
	CLEANUP(tool_output_free) struct tool_output output = { 0 };
	enum specificity specific;
	uint32_t target = ptx_target(product->ptx, &specific);
	if (!ptx_target_suits(target, specific, variant->arch))
		return other_arch(build, target, variant->arch);
	autofree char *moved = variant->portable ? ptx_without_constants(product->ptx) : NULL;
	autofree char *text = ptx_with_stand_ins(moved ? moved : product->ptx, variant->separate);
	if (variant->tabled && !variant->separate)
		append_text(&text, "\n.visible .entry cudalive_spare() { ret; }\n");
	ptx_make_ascii(text);
	words_add(&command, "--gpu-name=sm_%u%s", variant->arch, specificity_letter(specific));
	words_add_all(&command, &build->flags.assembler);
	if (strstr(text, "\t.loc\t"))
		words_add(&command, "--generate-line-info");
	if (variant->separate)
		words_add(&command, "--compile-only");
	if (variant->portable)
		words_add(&command, "--disable-optimizer-constants");
	if (variant->registers) {
		words_add(&command, "--maxrregcount=%u", variant->registers);
		words_add(&command, "--override-directive-values");
	}
	TRY(ptxas_run(text, &command, &output));
	return open_result(build, &output, &product->object);
}

static struct error *make(struct build *build, struct product *product)
{
	CLEANUP(words_free) struct words command = { 0 };
	CLEANUP(tool_output_free) struct tool_output output = { 0 };
	const struct cubin *cubin = &product->object.cubin;
	if (build->kind == BUILD_CUBIN) {
		struct bytes copy = bytes_copy(build->content.data, build->content.size);
		TRY(error_prefix(object_open(&copy, &product->object), "%s: ", build->path));
	} else {
		TRY(assemble(build, product));
	}
	if (product->object.linked)
		return NULL;
	/* With --debug, nvlink keeps the functions that no kernel calls. */
	words_add(&command, "--debug");
	words_add(&command, "--arch=sm_%u%s", cubin->arch, specificity_letter(cubin->specific));
	TRY(tool_convert("nvlink", &command, "code.cubin", &product->object.image, &output));
	if (!output.succeeded && build->kind == BUILD_CUBIN)
		return error_new(
			ERR_COMPILE,
			"%s was built with -rdc, and cannot be linked by itself; give the "
			"linked program or library, the source, or an object with PTX:\n%.2000s",
			build->path, trim((char *)output.err.data));
	product->unlinked = product->object;
	product->object = (struct object){ 0 };
	return open_result(build, &output, &product->object);
}

struct error *build_product(struct build *build, const struct variant *variant,
			    const struct product **ret)
{
	struct product *product = NULL;
	TRY(find_product(build, variant, &product));
	double start = now_ms();
	struct error *err = product->object.image.data ? NULL : make(build, product);
	build->compile_ms += now_ms() - start;
	if (err) {
		object_free(&product->object);
		object_free(&product->unlinked);
		return err;
	}
	*ret = product;
	return product->object.cubin.arch == variant->arch
		       ? NULL
		       : other_arch(build, product->object.cubin.arch, variant->arch);
}

static void add_compiled_names(const struct object *object, enum symbol_kind kind,
			       struct words *names)
{
	const struct cubin *cubin = &object->cubin;
	for (const struct cubin_function *function = cubin->functions;
	     function < cubin->functions + cubin->function_count; function++) {
		if (function->is_kernel
			    ? kind == SYMBOL_KERNEL
			    : kind != SYMBOL_KERNEL &&
				      !is_stand_in(&object->sections[function->section]))
			words_add(names, "%s", function->name);
		for (size_t i = 0; kind != SYMBOL_KERNEL && i < function->callee_count; i++)
			if (!words_have(names, function->callees[i].name))
				words_add(names, "%s", function->callees[i].name);
	}
}

struct error *build_names(struct build *build, const struct variant *variant, enum symbol_kind kind,
			  struct words *ret)
{
	const struct product *product = NULL;
	const char *text;
	TRY(build_ptx(build, variant, &text));
	if (!text)
		TRY(build_product(build, variant, &product));
	if (product)
		add_compiled_names(&product->object, kind, ret);
	CLEANUP(ptx_free) struct ptx ptx = ptx_parse(text ? text : "");
	for (size_t i = 0; i < ptx.count; i++)
		if (ptx.items[i].defined &&
		    ptx.items[i].kind == (kind == SYMBOL_KERNEL ? PTX_KERNEL : PTX_FUNCTION))
			words_add(ret, "%s", ptx.items[i].name);
	return NULL;
}
