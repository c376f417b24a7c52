/* Parsing, checking and storing patch files, for both the client and the daemon. */
#pragma once

#include "proto/jsonrpc.h"

#define PATCH_FILE_FORMAT "cudalive-patches"

/* A file has the lowest version that can hold it, so that earlier releases read what they can. */
enum { PATCH_FILE_FIRST_VERSION = 1, PATCH_FILE_VERSION = 2 };

/* Refuses text that is not JSON, or does not name the format. `name` is for messages. */
struct error *patch_file_parse(const char *text, const char *name, json_t **ret);

/* Makes every check of a patch file that needs no target. */
struct error *patch_file_check(json_t *file);

/* Writes the patch file atomically: after a failure, the file keeps its old content. */
struct error *patch_file_store(const char *path, json_t *file);
