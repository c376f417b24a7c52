#include "compiler/snapshot.h"

#include <sys/stat.h>

#include "base/file.h"
#include "compiler/includes.h"

char *snapshot_read_text(const char *path)
{
	char *text = NULL;
	free(file_read_text(path, LARGEST_INPUT, &text));
	return text ? text : xstrdup("");
}

static char *with_line_feeds(char *text)
{
	char *out = text;
	for (const char *at = text; *at; at++)
		if (*at != '\r' || at[1] != '\n')
			*out++ = (char)(*at == '\r' ? '\n' : *at);
	*out = 0;
	return text;
}

struct source_snapshot source_snapshot_take(const struct build *build)
{
	const char *path = build->path;
	const struct flags *flags = &build->flags;
	CLEANUP(words_free) struct words inputs = { 0 };
	autofree char *real = realpath(path, NULL);
	struct source_snapshot snapshot = { 0 };
	*APPEND(snapshot.files, snapshot.count) =
		(struct snapshot_file){ xstrdup("the flags"), flags_as_source(flags) };
	includes_list(path, &flags->included, &flags->own_folders, &inputs);
	for (size_t i = 0; i < inputs.count; i++) {
		struct stat status;
		/* The list has the source twice if its path leads through a link. */
		if (i && real && !strcmp(inputs.items[i], real))
			continue;
		char *text = i ? snapshot_read_text(inputs.items[i])
			       : xstrdup((char *)build->content.data);
		*APPEND(snapshot.files, snapshot.count) =
			(struct snapshot_file){ xstrdup(inputs.items[i]), with_line_feeds(text) };
		if (!stat(inputs.items[i], &status) && status.st_mtime > snapshot.modified)
			snapshot.modified = status.st_mtime;
	}
	return snapshot;
}

void source_snapshot_free(struct source_snapshot *snapshot)
{
	for (size_t i = 0; i < snapshot->count; i++) {
		free(snapshot->files[i].path);
		free(snapshot->files[i].text);
	}
	free(snapshot->files);
	*snapshot = (struct source_snapshot){ 0 };
}

bool source_snapshot_equal(const struct source_snapshot *one, const struct source_snapshot *other)
{
	for (size_t i = 0; one->count == other->count && i < one->count; i++)
		if (strcmp(one->files[i].text, other->files[i].text) != 0)
			return false;
	return one->count == other->count;
}

void source_snapshot_complete(struct source_snapshot *snapshot, const struct source_snapshot *later)
{
	for (size_t i = 0; i < later->count; i++) {
		const struct snapshot_file *from = &later->files[i];
		/* The source may go by another path now. */
		size_t at = i <= SNAPSHOT_SOURCE ? i : SNAPSHOT_SOURCE + 1;
		while (i > SNAPSHOT_SOURCE && at < snapshot->count &&
		       strcmp(snapshot->files[at].path, from->path) != 0)
			at++;
		if (at == snapshot->count)
			*APPEND(snapshot->files, snapshot->count) =
				(struct snapshot_file){ xstrdup(from->path), xstrdup("") };
		if (*snapshot->files[at].text)
			continue;
		free(snapshot->files[at].text);
		snapshot->files[at].text = xstrdup(from->text);
	}
}
