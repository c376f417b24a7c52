#include "sass/nvrtc.h"

#include "base/child.h"

struct error *nvrtc_run(const char *path, const char *source, const struct words *options,
			struct tool_output *ret)
{
	CLEANUP(words_free) struct words command = { 0 };
	CLEANUP(words_free) struct words headers = { 0 };
	autofree char *program = NULL;
	autofree char *library = NULL;
	TRY(own_file_find("cudalive-nvrtc", &program));
	TRY(nvrtc_find(&library));
	words_add(&command, "%s", program);
	words_add(&command, "%s", library);
	words_add(&command, "%s", path);
	words_add_all(&command, options);
	nvrtc_list_headers(library, &headers);
	for (size_t i = 0; i < headers.count; i++)
		words_add(&command, "--include-path=%s", headers.items[i]);
	return tool_run((const char *const *)command.items,
			&(struct bytes){ (uint8_t *)source, strlen(source) }, NULL, ret);
}

struct error *nvrtc_version(const char *library, struct tool_output *ret)
{
	autofree char *program = NULL;
	TRY(own_file_find("cudalive-nvrtc", &program));
	return tool_run((const char *[]){ program, library, NULL }, NULL, NULL, ret);
}
