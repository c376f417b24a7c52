/* Getting the GPU code out of a cubin, a fatbin, an object file, a library or a program. */
#pragma once

#include "base/text.h"
#include "base/words.h"

struct gpu_image {
	struct bytes content; /* a cubin that cubin_parse() accepts, or PTX */
	bool is_ptx;
	struct words ptxas_options; /* the options with which the build would compile the PTX */
};

struct gpu_images {
	struct gpu_image *items;
	size_t count;
	/* The architectures of the cubins that were left out, such as " sm_80, sm_86,". */
	char *others;
};

/* Whether a file that starts like this is a fatbin, an archive, or ELF for the CPU. */
bool may_hold_fatbins(const struct bytes *start);

/*
 * Adds the file's cubins for `arch`, or all of them if `arch` is 0. With `with_ptx`, also adds the
 * PTX for `arch` or an older architecture. Call gpu_images_free() even after an error.
 */
struct error *fatbin_extract(const char *path, uint32_t arch, bool with_ptx,
			     struct gpu_images *ret);
void gpu_images_free(struct gpu_images *images);
