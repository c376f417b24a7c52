#include "editor/unpack.h"

#include <dirent.h>
#include <stdio.h>
#include <sys/stat.h>

#include "base/file.h"
#include "engine/cubin.h"
#include "engine/offline.h"
#include "sass/toolkit.h"

static struct error *add_cubin(const char *path, uint32_t arch, struct driver *offline,
			       char **others, size_t *added)
{
	CLEANUP(bytes_free) struct bytes image = { 0 };
	CLEANUP(cubin_free) struct cubin cubin = { 0 };
	TRY(file_read(path, UINT32_MAX, &image));
	TRY(cubin_parse(&image, &cubin));
	if (!arch || cubin.arch == arch) {
		++*added;
		offline_add(offline, &image);
		return NULL;
	}
	autofree char *name = xasprintf(" sm_%u,", cubin.arch);
	if (!*others || !strstr(*others, name))
		append_text(others, "%s", name);
	return NULL;
}

static int is_shown(const struct dirent *entry)
{
	return strcmp(entry->d_name, ".") != 0 && strcmp(entry->d_name, "..") != 0;
}

static struct error *add_extracted(const char *path, uint32_t arch, struct driver *offline,
				   char **others, size_t *added)
{
	CLEANUP(scratch_remove) char *folder = NULL;
	CLEANUP(tool_output_free) struct tool_output output = { 0 };
	TRY(scratch_make(&folder));
	TRY(tool_run((const char *[]){ "cuobjdump", "--extract-elf", "all", path, NULL }, NULL,
		     folder, &output));
	const char *said = (char *)output.err.data;
	if (!output.succeeded)
		return error_new(
			ERR_BAD_FORMAT,
			"%s; give a whole cubin, or a fatbin, program or library that holds some",
			strstr(said, "not contain device code")
				? "it holds no GPU code"
				: "it is cut off, damaged or of another kind");
	struct dirent **entries = NULL;
	struct error *err = NULL;
	for (int i = 0, count = scandir(folder, &entries, is_shown, versionsort); i < count; i++) {
		autofree char *cubin = xasprintf("%s/%s", folder, entries[i]->d_name);
		if (!err)
			err = add_cubin(cubin, arch, offline, others, added);
		free(entries[i]);
	}
	free(entries);
	return err;
}

struct error *unpack_file(const char *path, uint32_t arch, struct driver *offline)
{
	struct bytes start = { (uint8_t[CUBIN_START_SIZE]){ 0 }, CUBIN_START_SIZE };
	struct stat kind;
	autofree char *others = NULL;
	size_t added = 0;
	bool regular = stat(path, &kind) == 0 && S_ISREG(kind.st_mode);
	autofree struct error *unreadable = regular ? file_read_start(path, &start) : NULL;
	if (!regular || unreadable)
		return error_new(
			ERR_FILE,
			"%s is not a file that can be read; check the path and its permissions",
			path);
	bool single = is_cubin(&start);
	TRY(error_prefix((single ? add_cubin : add_extracted)(path, arch, offline, &others, &added),
			 "cannot open %s: ", path));
	if (added)
		return NULL;
	if (others)
		return error_new(ERR_BAD_FORMAT,
				 "%s has code for%s but not for sm_%u; give another --arch", path,
				 others, arch);
	return error_new(ERR_BAD_FORMAT,
			 "%s holds no compiled code, at most PTX; build it for a real "
			 "architecture, as in -arch=sm_90",
			 path);
}
