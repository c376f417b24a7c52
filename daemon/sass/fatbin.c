/*
 * cuobjdump unpacks the fatbins that nvcc has embedded. Cubins and fatbins that a program holds as
 * plain data are found by their magic numbers.
 */
#include "sass/fatbin.h"

#include <ar.h>
#include <elf.h>

#include "base/file.h"
#include "cubin/cubin.h"
#include "sass/toolkit.h"

#define FATBIN_MAGIC "\x50\xed\x55\xba\x01\x00\x10\x00"
#define THIN_ARCHIVE_MAGIC "!<thin>\n"

struct fatbin_header {
	char magic[8];
	uint64_t size; /* of what follows */
};

struct extraction {
	uint32_t arch;
	bool with_ptx;
	struct gpu_images *images;
	bool has_fatbin, has_code;
};

static bool starts_like(const struct bytes *start, const char *magic, size_t size)
{
	return start->size >= size && memcmp(start->data, magic, size) == 0;
}

bool may_hold_fatbins(const struct bytes *start)
{
	return starts_like(start, FATBIN_MAGIC, sizeof FATBIN_MAGIC - 1) ||
	       starts_like(start, ARMAG, SARMAG) ||
	       starts_like(start, THIN_ARCHIVE_MAGIC, SARMAG) ||
	       (starts_like(start, ELFMAG, SELFMAG) && !is_cubin(start));
}

void gpu_images_free(struct gpu_images *images)
{
	for (size_t i = 0; i < images->count; i++) {
		bytes_free(&images->items[i].content);
		words_free(&images->items[i].ptxas_options);
	}
	free(images->items);
	free(images->others);
	*images = (struct gpu_images){ 0 };
}

static bool wants_cubin(struct extraction *extraction, uint32_t arch)
{
	char **others = &extraction->images->others;
	if (!extraction->arch || arch == extraction->arch)
		return true;
	autofree char *name = xasprintf(" sm_%u,", arch);
	if (!*others || !strstr(*others, name))
		append_text(others, "%s", name);
	return false;
}

/* Adds the cubin and takes ownership of `content`, if it is for the wanted architecture. */
static struct error *add_cubin(struct extraction *extraction, struct bytes *content)
{
	CLEANUP(cubin_free) struct cubin cubin = { 0 };
	struct gpu_images *images = extraction->images;
	TRY(cubin_parse(content, &cubin));
	extraction->has_code |= cubin.function_count > 0;
	if (wants_cubin(extraction, cubin.arch))
		APPEND(images->items, images->count)->content =
			(struct bytes){ TAKE(content->data), content->size };
	return NULL;
}

static struct error *add_cubin_file(struct extraction *extraction, const char *path)
{
	CLEANUP(bytes_free) struct bytes content = { 0 };
	TRY(file_read(path, UINT32_MAX, &content));
	return add_cubin(extraction, &content);
}

/* A line of cuobjdump's that names an image: "ELF file    1: libx.1.sm_90a.cubin". */
struct entry {
	char *name, *rest;
	const char *ending; /* ".sm_90a.cubin" */
	uint32_t arch;
	bool is_ptx;
};

static bool read_entry(char *line, struct entry *ret)
{
	line += starts_with(line, "Extracting ") ? strlen("Extracting ") : 0;
	char *colon = strstr(line, ": "), *ending = NULL;
	for (char *at = colon; at && (at = strstr(at, ".sm_")); at++)
		ending = at;
	if (!ending || !(starts_with(line, "ELF file") || starts_with(line, "PTX file")))
		return false;
	*ret = (struct entry){ colon + 2, ending, ending,
			       (uint32_t)strtoul(ending + strlen(".sm_"), NULL, 10), *line == 'P' };
	strsep(&ret->rest, " ");
	return true;
}

static struct error *unreadable(const char *path)
{
	struct bytes start = { (uint8_t[SARMAG]){ 0 }, SARMAG };
	TRY(file_read_start(path, &start));
	if (starts_like(&start, THIN_ARCHIVE_MAGIC, SARMAG))
		return error_new(ERR_BAD_FORMAT, "it is a thin archive; give one of its objects");
	return error_new(ERR_BAD_FORMAT,
			 "it is cut off, damaged or of another kind; give a whole cubin, or a "
			 "fatbin, program or library that holds some");
}

/* Adds cuobjdump's options for extracting the wanted images, which go by their names' endings. */
static struct error *choose_entries(struct extraction *extraction, const char *path,
				    struct words *options)
{
	CLEANUP(tool_output_free) struct tool_output output = { 0 };
	TRY(tool_run((const char *[]){ "cuobjdump", "--list-elf", "--list-ptx", path, NULL }, NULL,
		     NULL, &output));
	if (!output.succeeded)
		return strstr((char *)output.err.data, "not contain device code")
			       ? NULL
			       : unreadable(path);
	for (char *cursor = (char *)output.out.data, *line; (line = strsep(&cursor, "\n"));) {
		struct entry entry;
		if (!read_entry(line, &entry))
			continue;
		extraction->has_fatbin = true;
		autofree char *option =
			xasprintf("--extract-%s=%s", entry.is_ptx ? "ptx" : "elf", entry.ending);
		bool wanted = entry.is_ptx ? extraction->with_ptx && entry.arch <= extraction->arch
					   : wants_cubin(extraction, entry.arch);
		if (wanted && !words_have(options, option))
			words_add(options, "%s", option);
	}
	return NULL;
}

static struct error *add_extracted(struct extraction *extraction, const char *folder,
				   const struct entry *entry)
{
	autofree char *path = path_under(folder, entry->name);
	if (!entry->is_ptx)
		return add_cubin_file(extraction, path);
	struct gpu_image *image = APPEND(extraction->images->items, extraction->images->count);
	extraction->has_code = image->is_ptx = true;
	words_split(&image->ptxas_options, entry->rest ? entry->rest : "");
	return file_read(path, UINT32_MAX, &image->content);
}

static struct error *add_packed(struct extraction *extraction, const char *path)
{
	CLEANUP(words_free) struct words command = { 0 };
	CLEANUP(scratch_remove) char *folder = NULL;
	CLEANUP(tool_output_free) struct tool_output output = { 0 };
	words_add(&command, "cuobjdump");
	TRY(choose_entries(extraction, path, &command));
	if (command.count == 1)
		return NULL;
	words_add(&command, "%s", path);
	TRY(scratch_make(&folder));
	TRY(tool_run((const char *const *)command.items, NULL, folder, &output));
	TRY(scratch_check_room(folder));
	if (!output.succeeded)
		return unreadable(path);
	for (char *cursor = (char *)output.out.data, *line; (line = strsep(&cursor, "\n"));) {
		struct entry entry;
		if (read_entry(line, &entry))
			TRY(add_extracted(extraction, folder, &entry));
	}
	return NULL;
}

/* The size of the fatbin with which the bytes start, or 0. */
static size_t fatbin_size(const struct bytes *rest)
{
	struct fatbin_header header;
	if (rest->size < sizeof header || !starts_like(rest, FATBIN_MAGIC, sizeof header.magic))
		return 0;
	memcpy(&header, rest->data, sizeof header);
	return header.size <= rest->size - sizeof header ? sizeof header + header.size : 0;
}

/*
 * The size of the cubin with which the bytes start, or 0. A cubin ends with its section and program
 * header tables.
 */
static size_t cubin_size(const struct bytes *rest)
{
	Elf64_Ehdr header;
	if (rest->size < sizeof header || !is_cubin(rest))
		return 0;
	memcpy(&header, rest->data, sizeof header);
	uint64_t size = MAX(header.e_shoff + header.e_shnum * sizeof(Elf64_Shdr),
			    header.e_phoff + header.e_phnum * sizeof(Elf64_Phdr));
	return size <= rest->size ? size : 0;
}

static struct error *add_loose_fatbin(struct extraction *extraction, const void *data, size_t size)
{
	CLEANUP(scratch_remove) char *folder = NULL;
	TRY(scratch_make(&folder));
	autofree char *path = path_under(folder, "data.fatbin");
	TRY(scratch_write(path, data, size));
	return add_packed(extraction, path);
}

/* Programs for the driver API hold their cubins and fatbins as arrays. */
static struct error *add_loose(struct extraction *extraction, const char *path)
{
	CLEANUP(bytes_free) struct bytes file = { 0 };
	bool packed = extraction->has_fatbin;
	TRY(file_read(path, UINT32_MAX, &file));
	for (size_t at = 0, size; at < file.size; at += MAX(size, 1)) {
		struct bytes rest = { file.data + at, file.size - at };
		if ((size = fatbin_size(&rest))) {
			TRY(packed ? NULL : add_loose_fatbin(extraction, rest.data, size));
		} else if ((size = cubin_size(&rest))) {
			CLEANUP(bytes_free) struct bytes copy = bytes_copy(rest.data, size);
			TRY(error_prefix(add_cubin(extraction, &copy),
					 "its data at offset %#zx is ", at));
		}
	}
	return NULL;
}

struct error *fatbin_extract(const char *path, uint32_t arch, bool with_ptx, struct gpu_images *ret)
{
	struct extraction extraction = { arch, with_ptx, ret };
	struct bytes start = { (uint8_t[CUBIN_START_SIZE]){ 0 }, CUBIN_START_SIZE };
	TRY(file_read_start(path, &start));
	if (is_cubin(&start))
		return add_cubin_file(&extraction, path);
	TRY(add_packed(&extraction, path));
	if (!extraction.has_code)
		TRY(add_loose(&extraction, path));
	if (extraction.has_fatbin || extraction.has_code || ret->count)
		return NULL;
	return error_new(
		ERR_BAD_FORMAT,
		"no GPU code was found in it, neither a fatbin nor a cubin; give a file that "
		"holds one, or attach to the program once that has loaded its code");
}
