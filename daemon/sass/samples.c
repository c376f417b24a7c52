#include "sass/samples.h"

#include "base/child.h"
#include "base/file.h"
#include "sass/nvrtc.h"

static struct error *take_cubin(const char *tool, struct tool_output *output, struct bytes *ret)
{
	if (!output->succeeded)
		return tool_failure(tool, output);
	*ret = (struct bytes){ TAKE(output->out.data), output->out.size };
	return NULL;
}

static struct error *compile_with_nvcc(const char *source, const char *target, struct bytes *ret)
{
	CLEANUP(tool_output_free) struct tool_output cubin = { 0 };
	CLEANUP(words_free) struct words options = { 0 };
	words_add(&options, "--gpu-architecture=sm_%s", target);
	words_add(&options, "--cubin");
	TRY(tool_convert("nvcc", &options, "samples.cu",
			 &(struct bytes){ (uint8_t *)source, strlen(source) }, &cubin));
	return take_cubin("nvcc", &cubin, ret);
}

static struct error *compile_with_nvrtc(const char *source, const char *target, struct bytes *ret)
{
	CLEANUP(tool_output_free) struct tool_output ptx = { 0 };
	CLEANUP(tool_output_free) struct tool_output cubin = { 0 };
	CLEANUP(words_free) struct words options = { 0 };
	words_add(&options, "--gpu-architecture=compute_%s", target);
	TRY(nvrtc_run("samples.cu", source, &options, &ptx));
	if (!ptx.succeeded)
		return tool_failure("NVRTC", &ptx);
	words_cut(&options, 0);
	words_add(&options, "--gpu-name=sm_%s", target);
	TRY(ptxas_run((char *)ptx.out.data, &options, &cubin));
	return take_cubin("ptxas", &cubin, ret);
}

struct error *samples_compile(uint32_t arch, struct bytes *ret)
{
	autofree char *path = NULL;
	autofree char *source = NULL;
	/* The architecture with the suffix "a", such as sm_90a, has every instruction. */
	autofree char *target = xasprintf("%u%s", arch, arch >= 90 ? "a" : "");
	TRY(own_file_find("samples.cu", &path));
	TRY(file_read_text(path, SIZE_MAX, &source));
	autofree struct error *err = compile_with_nvcc(source, target, ret);
	if (!err || err->code != ERR_NO_TOOL)
		return TAKE(err);
	return error_prefix(compile_with_nvrtc(source, target, ret), "%s. Without nvcc, ",
			    err->message);
}
