#include "backend/offline.h"

#include <elf.h>

#include "cubin/cubin.h"

/*
 * An address is that of its module plus the offset in the image. Arenas lie below the first module.
 */
#define MODULE_SPACING (UINT64_C(1) << 32)
enum { ARENA_SIZE = 2 << 20 };

struct image {
	struct bytes compiled;
	uint8_t *changed; /* a copy, from the first write on */
};

struct offline {
	struct backend backend;
	struct module_info *modules;
	struct image *images;
	size_t module_count, image_count;
	struct bytes placed; /* the image that was last asked for with addresses */
	uint64_t arenas_end;
};

static struct offline *from(struct backend *backend)
{
	return (struct offline *)backend;
}

static struct error *begin(struct backend *backend, bool may_lag, struct module_list *ret)
{
	(void)may_lag;
	*ret = (struct module_list){ from(backend)->modules, from(backend)->module_count };
	return NULL;
}

static void end(struct backend *backend)
{
	bytes_free(&from(backend)->placed);
}

static struct error *image(struct backend *backend, uint64_t module, bool relocated,
			   struct bytes *ret)
{
	struct offline *offline = from(backend);
	*ret = offline->images[module - 1].compiled;
	if (!relocated)
		return NULL;
	CLEANUP(cubin_free) struct cubin cubin = { 0 };
	TRY(cubin_parse(ret, &cubin));
	bytes_free(&offline->placed);
	offline->placed = bytes_copy(ret->data, ret->size);
	*ret = offline->placed;
	for (size_t i = 0; i < cubin.function_count; i++) {
		uint64_t address = module * MODULE_SPACING + cubin.functions[i].file_offset;
		memcpy(ret->data + cubin.functions[i].header_offset + offsetof(Elf64_Shdr, sh_addr),
		       &address, sizeof address);
	}
	return NULL;
}

static struct error *read_code(struct backend *backend, const struct code_unit *unit,
			       enum code_source source, uint8_t *ret)
{
	const struct image *image = &from(backend)->images[unit->module - 1];
	const uint8_t *bytes =
		image->changed && source != CODE_AS_LOADED ? image->changed : image->compiled.data;
	memcpy(ret, bytes + unit->address % MODULE_SPACING, unit->size);
	return NULL;
}

/* Arena writes are skipped: nothing runs, so the patches' own copies of that code are enough. */
static struct error *commit(struct backend *backend, const struct commit *change,
			    struct commit_result *ret)
{
	for (size_t i = 0; i < change->write_count; i++) {
		const struct code_write *write = &change->writes[i];
		struct image *image = &from(backend)->images[write->unit.module - 1];
		if (!image->changed)
			image->changed = xmemdup(image->compiled.data, image->compiled.size);
		memcpy(image->changed + write->unit.address % MODULE_SPACING + write->offset,
		       write->after, write->size);
	}
	*ret = (struct commit_result){ .flushed = true };
	return NULL;
}

static struct error *allocate(struct backend *backend, struct arena *arena)
{
	arena->address = from(backend)->arenas_end;
	arena->size += -arena->size % ARENA_SIZE;
	if (arena->size > MODULE_SPACING - arena->address)
		return error_new(ERR_LIMIT, "the new code and variables for a file may take 4 GiB "
					    "in all; make them smaller");
	from(backend)->arenas_end += arena->size;
	return NULL;
}

static struct error *owns(struct backend *backend, const struct arena *arena, bool *ret)
{
	*ret = arena->address < from(backend)->arenas_end;
	return NULL;
}

static void destroy(struct backend *backend)
{
	struct offline *offline = from(backend);
	for (size_t i = 0; i < offline->image_count; i++) {
		bytes_free(&offline->images[i].compiled);
		free(offline->images[i].changed);
	}
	bytes_free(&offline->placed);
	free(offline->images);
	free(offline->modules);
	free(offline);
}

struct backend *offline_open(void)
{
	static const struct backend_ops ops = { begin,	end,	  image, read_code,
						commit, allocate, owns,	 destroy };
	struct offline *offline = xcalloc(1, sizeof *offline);
	offline->backend.ops = &ops;
	offline->arenas_end = MODULE_SPACING - 64 * ARENA_SIZE;
	return &offline->backend;
}

void offline_add(struct backend *backend, struct bytes *image)
{
	struct offline *offline = from(backend);
	APPEND(offline->images, offline->image_count)->compiled =
		(struct bytes){ TAKE(image->data), image->size };
	*APPEND(offline->modules, offline->module_count) =
		(struct module_info){ .serial = offline->image_count, .id = offline->image_count };
}
