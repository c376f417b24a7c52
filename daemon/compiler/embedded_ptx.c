#include "compiler/embedded_ptx.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/procfs.h"
#include "base/words.h"
#include "compiler/ptx.h"
#include "sass/toolkit.h"

static char *from_lines(const struct object *module)
{
	const struct section *section =
		&module->sections[object_section(module, ".nv_debug_ptx_txt", 0)];
	if (!section->data)
		return NULL;
	char *text = xcalloc(section->size + 1, 1);
	for (size_t i = 0; i < section->size; i++)
		text[i] = (char)(section->data[i] ? section->data[i] : '\n');
	return text;
}

/*
 * Whether the file has a fatbin and the kernel's name, which the code that registers the kernel
 * contains.
 */
static bool file_mentions(const char *path, const char *name)
{
	struct stat kind;
	if (stat(path, &kind) || !S_ISREG(kind.st_mode))
		return false;
	autoclose int fd = open(path, O_RDONLY | O_CLOEXEC);
	size_t size = (size_t)kind.st_size;
	void *data = mmap(NULL, size, PROT_READ, MAP_PRIVATE, fd, 0);
	if (data == MAP_FAILED)
		return false;
	bool found =
		memmem(data, size, name, strlen(name) + 1) && memmem(data, size, "nv_fatbin", 9);
	munmap(data, size);
	return found;
}

static bool defines_all(const char *text, const struct object *module)
{
	CLEANUP(ptx_free) struct ptx ptx = ptx_parse(text);
	for (size_t i = 0; i < module->cubin.function_count; i++)
		if (!ptx_find(&ptx, module->cubin.functions[i].name))
			return false;
	return true;
}

static char *from_fatbin(const char *path, const struct object *module)
{
	CLEANUP(tool_output_free) struct tool_output output = { 0 };
	autofree struct error *err = tool_run(
		(const char *[]){ "cuobjdump", "--dump-ptx", path, NULL }, NULL, NULL, &output);
	char *best = NULL;
	uint32_t best_arch = 0;
	for (char *at = (char *)output.out.data; !err && (at = strstr(at, "\n.version"));) {
		const char *next = strstr(at, "\nFatbin ");
		autofree char *text = xstrndup(at, next ? (size_t)(next - at) : strlen(at));
		enum specificity specific;
		uint32_t arch = ptx_target(text, &specific);
		at += strlen(text);
		if (arch > best_arch && ptx_target_suits(arch, specific, module->cubin.arch) &&
		    defines_all(text, module)) {
			free(best);
			best = TAKE(text);
			best_arch = arch;
		}
	}
	return best;
}

char *embedded_ptx_find(const struct object *module, const char *kernel, struct provenance origin)
{
	CLEANUP(words_free) struct words seen = { 0 };
	char *text = from_lines(module);
	if (text || !origin.pid)
		return text ? text : from_fatbin(origin.path, module);
	autofree char *maps = proc_read(origin.pid, "maps");
	struct mapping mapping;
	for (char *cursor = maps; !text && proc_next_mapping(&cursor, &mapping);) {
		if (!mapping.executable || *mapping.path != '/' || words_have(&seen, mapping.path))
			continue;
		words_add(&seen, "%s", mapping.path);
		/*
		 * /proc/PID/exe still leads to the running program after its file has been rebuilt.
		 */
		autofree char *path = seen.count == 1 ? xasprintf("/proc/%d/exe", origin.pid)
						      : xstrdup(mapping.path);
		if (file_mentions(path, kernel))
			text = from_fatbin(path, module);
	}
	return text;
}
