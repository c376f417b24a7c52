#include "capture/file.h"

#include <stdio.h>
#include <sys/stat.h>
#include <zstd.h>

#include "base/cancel.h"
#include "base/file.h"

enum { VERSION = 1, LEVEL = 1, WORKERS = 4, PIECE = 1 << 20, LONGEST_DESCRIPTION = 1 << 30 };

struct head {
	char magic[sizeof CAPTURE_MAGIC - 1];
	uint32_t version, description_size;
};

struct error *capture_check_destination(const char *path)
{
	struct head head = { 0 };
	struct stat status;
	if (stat(path, &status) || (S_ISREG(status.st_mode) && !status.st_size))
		return NULL;
	TRY(file_read_start(path, &(struct bytes){ (uint8_t *)&head, sizeof head }));
	return memcmp(head.magic, CAPTURE_MAGIC, sizeof head.magic) != 0
		       ? error_new(ERR_FILE,
				   "%s is no capture, and would be lost; give another name", path)
		       : NULL;
}

static void exclusive_or(uint8_t *ret, const uint8_t *one, const uint8_t *other, size_t size)
{
	for (size_t i = 0; i < size; i += sizeof(uint64_t))
		*(uint64_t *)(ret + i) =
			*(const uint64_t *)(one + i) ^ *(const uint64_t *)(other + i);
}

static void free_packer(ZSTD_CCtx **packer)
{
	ZSTD_freeCCtx(*packer);
}

static struct error *pack(ZSTD_CCtx *packer, ZSTD_outBuffer *out, ZSTD_inBuffer in,
			  ZSTD_EndDirective directive)
{
	size_t left;
	do {
		left = ZSTD_compressStream2(packer, out, &in, directive);
		if (ZSTD_isError(left))
			return error_new(ERR_LIMIT,
					 "cannot compress the capture: %s; free some memory",
					 ZSTD_getErrorName(left));
	} while (in.pos < in.size || (directive == ZSTD_e_end && left));
	return cancel_check();
}

/* Most of the memory is the same after the launch, so the file holds which bits have changed. */
static struct error *pack_all(const struct capture *capture, const struct bytes *description,
			      ZSTD_outBuffer *out)
{
	CLEANUP(free_packer) ZSTD_CCtx *packer = ZSTD_createCCtx();
	autofree uint8_t *changes = xcalloc(PIECE, 1);
	const uint8_t *before = capture->before.data;
	ZSTD_CCtx_setParameter(packer, ZSTD_c_compressionLevel, LEVEL);
	ZSTD_CCtx_setParameter(packer, ZSTD_c_checksumFlag, true);
	ZSTD_CCtx_setParameter(packer, ZSTD_c_nbWorkers, WORKERS);
	TRY(pack(packer, out, (ZSTD_inBuffer){ description->data, description->size },
		 ZSTD_e_continue));
	for (uint64_t at = 0; at < capture->size; at += PIECE)
		TRY(pack(packer, out, (ZSTD_inBuffer){ before + at, PIECE }, ZSTD_e_continue));
	for (uint64_t at = 0; at < capture->size; at += PIECE) {
		exclusive_or(changes, before + at, capture->after.data + at, PIECE);
		TRY(pack(packer, out, (ZSTD_inBuffer){ changes, PIECE }, ZSTD_e_continue));
	}
	return pack(packer, out, (ZSTD_inBuffer){ 0 }, ZSTD_e_end);
}

struct error *capture_write(const struct capture *capture, const char *path, uint64_t *size)
{
	CLEANUP(bytes_free) struct bytes description = capture_describe(capture);
	CLEANUP(memory_free) struct bytes file = { 0 };
	struct head head = { .version = VERSION, (uint32_t)description.size };
	if (description.size > LONGEST_DESCRIPTION)
		return error_new(ERR_LIMIT, "the kernel's module is too large for a capture file");
	TRY(capture_check_destination(path));
	TRY(memory_make(sizeof head + ZSTD_compressBound(description.size + 2 * capture->size),
			&file));
	memcpy(head.magic, CAPTURE_MAGIC, sizeof head.magic);
	memcpy(file.data, &head, sizeof head);
	ZSTD_outBuffer out = { file.data, file.size, sizeof head };
	TRY(pack_all(capture, &description, &out));
	*size = out.pos;
	return file_replace_privately(path, file.data, out.pos);
}

struct unpacker {
	FILE *file;
	ZSTD_DCtx *context;
	ZSTD_inBuffer in;
	bool has_ended;
};

static void unpacker_free(struct unpacker *unpacker)
{
	if (unpacker->file)
		fclose(unpacker->file);
	ZSTD_freeDCtx(unpacker->context);
	free((void *)unpacker->in.src);
}

/* Stops when `out` is full, or at the end of the frame. */
static struct error *unpack_some(struct unpacker *unpacker, ZSTD_outBuffer *out)
{
	ZSTD_inBuffer *in = &unpacker->in;
	while (out->pos < out->size && !unpacker->has_ended) {
		size_t earlier = out->pos;
		if (in->pos == in->size)
			*in = (ZSTD_inBuffer){ in->src,
					       fread((void *)in->src, 1, PIECE, unpacker->file) };
		size_t left = ZSTD_decompressStream(unpacker->context, out, in);
		if (ZSTD_isError(left))
			return error_new(ERR_BAD_FORMAT, "zstd says '%s'", ZSTD_getErrorName(left));
		unpacker->has_ended = !left;
		if (left && !in->size && out->pos == earlier)
			return error_new(ERR_BAD_FORMAT, "it is cut short");
		TRY(cancel_check());
	}
	return NULL;
}

static struct error *unpack(struct unpacker *unpacker, uint64_t size, struct bytes *ret)
{
	TRY(memory_make(size, ret));
	ZSTD_outBuffer out = { ret->data, size };
	TRY(unpack_some(unpacker, &out));
	return out.pos < size ? error_new(ERR_BAD_FORMAT, "it holds less than it describes") : NULL;
}

static struct error *unpack_all(struct unpacker *unpacker, uint32_t description_size,
				void (*described)(const struct capture *), struct capture *ret)
{
	CLEANUP(memory_free) struct bytes description = { 0 };
	ZSTD_outBuffer rest = { &(char){ 0 }, 1 };
	if (description_size > LONGEST_DESCRIPTION)
		return error_new(ERR_BAD_FORMAT, "its description is longer than any capture's");
	TRY(unpack(unpacker, description_size, &description));
	TRY(capture_parse(&description, ret));
	if (described)
		described(ret);
	TRY(unpack(unpacker, ret->size, &ret->before));
	TRY(unpack(unpacker, ret->size, &ret->after));
	TRY(unpack_some(unpacker, &rest));
	if (rest.pos)
		return error_new(ERR_BAD_FORMAT, "it holds more than it describes");
	exclusive_or(ret->after.data, ret->after.data, ret->before.data, ret->size);
	return NULL;
}

static struct error *damaged(const char *path, const char *how)
{
	return error_new(ERR_BAD_FORMAT,
			 "%s is damaged: %s; copy it again, or capture the launch again", path,
			 how);
}

static struct error *read_head(const char *path, struct head *ret)
{
	struct bytes start = { (uint8_t *)ret, sizeof *ret };
	TRY(file_read_start(path, &start));
	if (!start.size ||
	    memcmp(ret->magic, CAPTURE_MAGIC, MIN(start.size, sizeof ret->magic)) != 0)
		return error_new(ERR_BAD_FORMAT,
				 "%s is no capture; cudaliv capture KERNEL -o FILE makes one",
				 path);
	if (start.size < sizeof *ret)
		return damaged(path, "it is cut short");
	if (ret->version != VERSION)
		return error_new(
			ERR_BAD_FORMAT,
			"%s is a capture of version %u, and this release reads version %d; "
			"use the release that wrote it, or a later one",
			path, ret->version, VERSION);
	return NULL;
}

struct error *capture_read(const char *path, void (*described)(const struct capture *),
			   struct capture *ret)
{
	struct head head = { 0 };
	*ret = (struct capture){ 0 };
	TRY(read_head(path, &head));
	CLEANUP(unpacker_free)
	struct unpacker unpacker = { fopen(path, "re"), ZSTD_createDCtx(), { xcalloc(PIECE, 1) } };
	if (!unpacker.file || fseek(unpacker.file, sizeof head, SEEK_SET))
		return error_new(ERR_FILE, "cannot read %s; check the path and its permissions",
				 path);
	autofree struct error *err = unpack_all(&unpacker, head.description_size, described, ret);
	if (!err || err->code == ERR_CANCELLED ||
	    (err->code == ERR_LIMIT && ret->size <= MOST_CAPTURED_BYTES))
		return TAKE(err);
	return damaged(path, err->message);
}
