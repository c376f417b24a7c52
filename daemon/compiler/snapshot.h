/* The text of a source and of its headers, apart from the system's, at one moment. */
#pragma once

#include <time.h>

#include "compiler/build.h"

struct snapshot_file {
	char *path;
	char *text; /* UTF-8, with lines that end in '\n'; empty for a file that cannot be read */
};

/* The first file holds the flags' macros as directives. The source comes next, then its headers. */
enum { SNAPSHOT_FLAGS, SNAPSHOT_SOURCE };
struct source_snapshot {
	struct snapshot_file *files;
	size_t count;
	time_t modified; /* the latest time of any of the files */
};

/* The source's text is the build's own, and the headers are read now. */
struct source_snapshot source_snapshot_take(const struct build *build);
void source_snapshot_free(struct source_snapshot *snapshot);
bool source_snapshot_equal(const struct source_snapshot *one, const struct source_snapshot *other);

/* Copies the files that the snapshot lacks, or has no text of, from a later one. */
void source_snapshot_complete(struct source_snapshot *snapshot,
			      const struct source_snapshot *later);

/* Reads a file's text, which is empty if the file cannot be read. The caller frees the text. */
char *snapshot_read_text(const char *path);
