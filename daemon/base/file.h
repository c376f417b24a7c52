/* Reading and writing whole files, and the folders in which cudalive keeps its own files. */
#pragma once

#include "base/text.h"

/* Reads to the end of the file. The data is followed by a NUL that its size does not count. */
struct error *file_read_fd(int fd, const char *name, size_t limit, struct bytes *ret);

/* Like file_read_fd(), but by path. Refuses anything but a regular file. */
struct error *file_read(const char *path, size_t limit, struct bytes *ret);

/* Like file_read(), for the client: takes pipes and devices too, and "-" for the standard input. */
struct error *file_read_stream(const char *path, size_t limit, struct bytes *ret);

/* Fills `start` from a regular file, and cuts its size down if the file is shorter. */
struct error *file_read_start(const char *path, struct bytes *start);

/* Drops a byte order mark and turns UTF-16 into UTF-8. Refuses binary data. */
struct error *file_decode_text(const struct bytes *data, const char *name, char **ret);

/* file_read, then file_decode_text. */
struct error *file_read_text(const char *path, size_t limit, char **ret);

bool write_all(int fd, const void *data, size_t size);

/* Replaces the file atomically: afterwards it holds either all its old content or all of `data`. */
struct error *file_replace(const char *path, const void *data, size_t size);

/* Like file_replace(), and only the file's owner may read it. */
struct error *file_replace_privately(const char *path, const void *data, size_t size);

/* The path itself if it is absolute, and otherwise under the folder. */
char *path_under(const char *folder, const char *path);

/* Makes the folder and its parents, for their owner alone. */
struct error *folder_make(const char *path);

/* Like folder_make, and refuses a folder in which another user could swap files. */
struct error *folder_make_private(const char *path);

/* The user's folder under /tmp. */
char *folder_without_home(void);

/* $TMPDIR, or else /tmp. */
const char *folder_of_temporaries(void);

/* The folder for files that can be made again. */
char *folder_of_cache(void);

/* Where journals and the log of a daemon started by cudaliv are kept. */
char *folder_of_state(void);
