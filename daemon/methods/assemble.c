/* sass.assemble. */
#include "base/file.h"
#include "methods/handlers.h"
#include "sass/assembler.h"
#include "sass/descriptor.h"
#include "sass/encoding_tables.h"

struct error *param_text(const struct call *call, char **ret)
{
	const char *text = param_string(call, "text"), *path = param_string(call, "path");
	if (!text == !path)
		return error_new(ERR_INVALID_PARAMS, "give either the text or the path of a file");
	if (text) {
		*ret = xstrdup(text);
		return NULL;
	}
	TRY(check_absolute(path));
	return file_read_text(path, LIMIT_FILE_BYTES, ret);
}

struct error *handle_assemble(struct call *call)
{
	CLEANUP(source_free) struct source source = { 0 };
	CLEANUP(encoding_table_unlock) struct encoding_table *table = NULL;
	const char *name = param_string(call, "arch");
	autofree char *text = NULL;
	TRY(param_text(call, &text));
	source_read(text, &source);
	free(TAKE(text));
	uint32_t arch = source.arch;
	if (name ? !arch_parse(name, &arch) : !arch)
		return error_new(ERR_INVALID_PARAMS, "give the architecture, as in --arch sm_90");
	if (source.arch && source.arch != arch)
		return error_new(ERR_INVALID_PARAMS,
				 "the listing is for sm_%u, not for %s; leave --arch out, or cut "
				 "the listing down",
				 source.arch, name);
	uint64_t start = (uint64_t)param_int(call, "address", 0);
	descriptors_name(arch, &source, start);
	source_place(&source, start, true);
	TRY(encoding_table_lock(arch, &table));
	TRY(assemble(table, &source, call_progress(call)));
	if (!param_bool(call, "keep_going"))
		TRY(source_errors(&source));
	json_t *list = json_array();
	for (const struct statement *statement = source.statements;
	     statement < source.statements + source.count; statement++)
		json_array_append_new(
			list, json_pack("{si so}", "line", statement->line,
					statement->error ? "error" : "bytes",
					statement->error ? json_printable(statement->error->message)
							 : json_hex(&statement->word,
								    sizeof statement->word)));
	call->result = json_pack("{so}", "instructions", list);
	return NULL;
}
