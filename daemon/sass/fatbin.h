/* Getting the GPU code out of a cubin, a fatbin, an object file, a library or a program. */
#pragma once

#include "base/text.h"
#include "base/words.h"

struct gpu_image {
	struct bytes content; /* a cubin that cubin_parse() accepts, or PTX */
	bool is_ptx;
	struct words ptxas_options; /* with which the build would have the PTX compiled */
};

struct gpu_images {
	struct gpu_image *items;
	size_t count;
	char *others; /* such as " sm_80, sm_86,": the architectures of the cubins that were left
			 out */
};

/* Whether a file that starts like this is a fatbin, an archive, or ELF for the CPU. */
bool may_hold_fatbins(const struct bytes *start);

/*
 * Adds the cubins for the architecture, or all if that is 0, and if asked, the PTX for it or an
 * older one. gpu_images_free() is owed after an error too.
 */
struct error *fatbin_extract(const char *path, uint32_t arch, bool with_ptx,
			     struct gpu_images *ret);
void gpu_images_free(struct gpu_images *images);
