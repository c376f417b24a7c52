#include "editor/capsule.h"

#include <elf.h>

#include "cubin/object.h"

/*
 * The header's flags tell the kind of binary. nvlink fails on a cubin that claims a capsule and has
 * none. It accepts a cubin that is marked as SASS, and marks its own output as SASS.
 */
enum { EF_CUDA_CAPSULE = 0x2, EF_CUDA_SASS = 0x4, FIRST_ABI_WITH_KINDS = 8 };

static bool is_capsule(const struct section *section)
{
	return starts_with(section->name, ".nv.capmerc") || starts_with(section->name, ".nv.merc");
}

/*
 * Maps a pointer into the old image to the same offset in `image`. Returns NULL for a pointer
 * outside the image.
 */
static uint8_t *counterpart(const struct object *old, const void *bytes, struct bytes *image)
{
	uintptr_t offset = (uintptr_t)bytes - (uintptr_t)old->image.data;
	return offset < image->size ? image->data + offset : NULL;
}

/*
 * Zeroes the capsule's code only. Its other sections may share their bytes with sections that stay.
 */
static void clear_code(const struct object *old, struct bytes *image)
{
	for (const struct section *section = old->sections;
	     section < old->sections + old->section_count; section++)
		if (section->data && section->size && starts_with(section->name, ".nv.capmerc"))
			memset(counterpart(old, section->data, image), 0, section->size);
}

/*
 * Clears the capsule's section names. One name may be the suffix of another, so the names that stay
 * are written again.
 */
static void clear_names(const struct object *old, struct bytes *image)
{
	for (int keep = 0; keep < 2; keep++) {
		for (const struct section *section = old->sections;
		     section < old->sections + old->section_count; section++) {
			uint8_t *name = counterpart(old, section->name, image);
			if (name && is_capsule(section) != keep)
				strncpy((char *)name, keep ? section->name : "",
					strlen(section->name));
		}
	}
}

/*
 * Drops the capsule's sections from the end of the section table. A capsule section elsewhere
 * becomes a null section, so that no index changes.
 */
static void drop_sections(const struct object *old, struct bytes *image)
{
	Elf64_Ehdr header;
	memcpy(&header, image->data, sizeof header);
	uint8_t *table = image->data + header.e_shoff;
	uint64_t count = 1;
	for (size_t i = 1; i < old->section_count; i++) {
		if (is_capsule(&old->sections[i]))
			memset(table + i * sizeof(Elf64_Shdr), 0, sizeof(Elf64_Shdr));
		else
			count = i + 1;
	}
	if (header.e_shnum)
		header.e_shnum = (Elf64_Half)count;
	else
		memcpy(table + offsetof(Elf64_Shdr, sh_size), &count, sizeof count);
	if (header.e_ident[EI_ABIVERSION] >= FIRST_ABI_WITH_KINDS &&
	    header.e_flags & EF_CUDA_CAPSULE)
		header.e_flags = (header.e_flags & ~(Elf64_Word)EF_CUDA_CAPSULE) | EF_CUDA_SASS;
	memcpy(image->data, &header, sizeof header);
}

struct error *capsule_remove(struct bytes *image, bool *removed)
{
	CLEANUP(object_free) struct object old = { 0 };
	*removed = false;
	if (!memmem(image->data, image->size, "merc", strlen("merc")))
		return NULL;
	struct bytes copy = bytes_copy(image->data, image->size);
	TRY(object_open(&copy, &old));
	for (size_t i = 1; i < old.section_count; i++)
		*removed |= is_capsule(&old.sections[i]);
	if (!*removed)
		return NULL;
	clear_code(&old, image);
	clear_names(&old, image);
	drop_sections(&old, image);
	return NULL;
}
