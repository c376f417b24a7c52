#include "sandbox/replay.h"

#include <inttypes.h>

#include "capture/file.h"
#include "sandbox/kernel.h"

static struct error *copy_areas(const struct capture *capture, bool to_gpu)
{
	for (const struct area *area = capture->areas; area < capture->areas + capture->area_count;
	     area++) {
		uint8_t *host = capture->before.data + area->offset;
		if (to_gpu)
			DRIVER_TRY(cuMemcpyHtoDAsync_v2, area->address, host, area->size, NULL);
		else
			DRIVER_TRY(cuMemcpyDtoHAsync_v2, host, area->address, area->size, NULL);
	}
	DRIVER_TRY(cuStreamSynchronize, NULL);
	return NULL;
}

static CUresult run(const struct kernel *kernel)
{
	CUDA_CHECK(kernel_take_variables(kernel, NULL));
	CUDA_CHECK(kernel_start(kernel, NULL));
	CUDA_CHECK(kernel_give_variables(kernel, NULL));
	return cuda.cuStreamSynchronize(NULL);
}

static struct error *replay(const char *path, enum exit_status *ret)
{
	CLEANUP(capture_free) struct capture capture = { 0 };
	CLEANUP(kernel_unload) struct kernel kernel = { 0 };
	uint64_t differing = 0;
	TRY(capture_read(path, space_claim, &capture));
	const struct captured_kernel *ran =
		capture.replacement.name ? &capture.replacement : &capture.kernel;
	TRY(capture_check_replayable(ran->name));
	TRY(space_open(&capture));
	TRY(copy_areas(&capture, true));
	CUresult result = kernel_open(ran, &capture, &kernel);
	if (result)
		return error_new(ERR_INCOMPATIBLE,
				 "this GPU does not load the kernel (%s); use one of sm_%u",
				 result_name(result), capture.arch);
	autofree char *name = printable(ran->name, false);
	if ((result = run(&kernel))) {
		printf("%s has failed with %s\n", name, result_name(result));
		*ret = EXIT_FAULTED;
		return NULL;
	}
	TRY(copy_areas(&capture, false));
	for (uint64_t i = 0; i < capture.size; i++)
		differing += capture.before.data[i] != capture.after.data[i];
	if (differing)
		printf("%s has run, and %" PRIu64 " bytes differ from the program's\n", name,
		       differing);
	else
		printf("%s has run, and left the memory as it did in the program\n", name);
	*ret = differing ? EXIT_DIFFERENT : EXIT_DONE;
	return NULL;
}

int replay_file(const char *path)
{
	enum exit_status status = EXIT_DONE;
	autofree struct error *err = replay(path, &status);
	if (!err)
		return status;
	autofree char *message = printable(err->message, false);
	fprintf(stderr, "cudaliv: %s\n", message);
	return error_exit_status(err->code);
}
