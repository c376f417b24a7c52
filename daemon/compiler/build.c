#include "compiler/build.h"

#include <strings.h>

#include "base/file.h"
#include "compiler/frontend.h"
#include "compiler/ptx.h"
#include "compiler/ptx_edit.h"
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
				 "%s is neither text nor a cubin; give a .cu, .ptx or .cubin file",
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
	free(build->path);
	bytes_free(&build->content);
	flags_free(&build->flags);
}

static bool same_ptx(const struct variant *a, const struct variant *b)
{
	return a->arch == b->arch && a->specific == b->specific && a->separate == b->separate &&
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
	autofree char *arch = xasprintf("%u%s", variant->arch, variant->specific ? "a" : "");
	autofree char *whole =
		xasprintf("%s\n%s", text, variant->instance ? variant->instance : "");
	double start = now_ms();
	struct error *err = frontend_run(
		&(struct translation){ build->path, whole, &build->flags, arch, variant->separate },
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

/* Runs a tool that makes a cubin out of one file. */
static struct error *run_step(const struct build *build, struct words *command, const char *name,
			      const struct bytes *input, struct object *ret)
{
	CLEANUP(scratch_remove) char *scratch = NULL;
	CLEANUP(tool_output_free) struct tool_output output = { 0 };
	struct bytes image = { 0 };
	TRY(scratch_make(&scratch));
	autofree char *in = xasprintf("%s/%s", scratch, name);
	autofree char *out = xasprintf("%s/result", scratch);
	TRY(file_replace(in, input->data, input->size));
	words_add(command, "%s", name);
	words_add(command, "--output-file=result");
	TRY(tool_run((const char *const *)command->items, NULL, scratch, &output));
	if (!output.succeeded)
		return compile_failure(build->path, (char *)output.err.data);
	TRY(file_read(out, SIZE_MAX, &image));
	return object_open(&image, ret);
}

static struct error *assemble(const struct build *build, struct product *product)
{
	const struct variant *variant = &product->variant;
	CLEANUP(words_free) struct words command = { 0 };
	bool specific;
	uint32_t target = ptx_target(product->ptx, &specific);
	if (target > variant->arch || (specific && target != variant->arch))
		return other_arch(build, target, variant->arch);
	autofree char *moved = variant->portable ? ptx_without_constants(product->ptx) : NULL;
	autofree char *text = ptx_with_stand_ins(moved ? moved : product->ptx, variant->separate);
	if (variant->tabled && !variant->separate)
		append_text(&text, "\n.visible .entry cudalive_spare() { ret; }\n");
	ptx_make_ascii(text);
	words_add(&command, "ptxas");
	words_add(&command, "--gpu-name=sm_%u%s", variant->arch, specific ? "a" : "");
	words_add_all(&command, &build->flags.assembler);
	if (words_have(&build->flags.options, "--fmad=false"))
		words_add(&command, "--fmad=false");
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
	return run_step(build, &command, "code.ptx",
			&(struct bytes){ (uint8_t *)text, strlen(text) }, &product->object);
}

static struct error *make(struct build *build, struct product *product)
{
	CLEANUP(words_free) struct words command = { 0 };
	const struct cubin *cubin = &product->object.cubin;
	if (build->kind == BUILD_CUBIN) {
		struct bytes copy = bytes_copy(build->content.data, build->content.size);
		TRY(error_prefix(object_open(&copy, &product->object), "%s: ", build->path));
	} else {
		TRY(assemble(build, product));
	}
	if (product->object.linked)
		return NULL;
	/* With --debug, it keeps the functions that no kernel calls. */
	words_split(&command, "nvlink --debug");
	words_add(&command, "--arch=sm_%u%s", cubin->arch, cubin->specific ? "a" : "");
	product->unlinked = product->object;
	product->object = (struct object){ 0 };
	return run_step(build, &command, "code.cubin", &product->unlinked.image, &product->object);
}

struct error *build_product(struct build *build, const struct variant *variant,
			    const struct product **ret)
{
	struct product *product = NULL;
	TRY(find_product(build, variant, &product));
	double start = now_ms();
	if (!product->object.image.data)
		TRY(make(build, product));
	build->compile_ms += now_ms() - start;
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
