/*
 * Runs nvdisasm as a fork server: it starts once, stands by, and answers each later input from a
 * fork of itself.
 */
#pragma once

#include "sass/toolkit.h"

/*
 * Like tool_run(), with argv[0] as a path. Calls with one `key` must have the same program and
 * arguments. `sentinel` is text that shows only in the output for this very input. A program that
 * does not stand by, or whose answer lacks the sentinel, is run in the plain way.
 */
struct error *standby_run(const char *key, const char *const argv[], const struct bytes *input,
			  const char *sentinel, struct tool_output *ret);
