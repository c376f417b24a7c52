#pragma once

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "base/file.h"

#define TEST(name) static void name(void **state __attribute__((unused)))

static inline void assert_ok(struct error *err)
{
	if (err)
		fail_msg("%s", err->message);
}

/* Consumes the error. */
static inline void assert_error(struct error *err, enum error_code code, const char *part)
{
	assert_string_equal(err ? error_name(err->code) : "success", error_name(code));
	if (err && !strstr(err->message, part))
		fail_msg("'%s' lacks '%s'", err->message, part);
	free(err);
}

static inline struct bytes test_cubin(void)
{
	struct bytes image = { 0 };
	assert_ok(file_read(PROGRAMS "/kernels.cubin", SIZE_MAX, &image));
	return image;
}
