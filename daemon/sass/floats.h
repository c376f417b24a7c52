/* The floating-point formats of immediates. */
#pragma once

#include "base/base.h"

enum number_format {
	FORMAT_INTEGER,
	FORMAT_RELATIVE, /* written as an address, and stored as its distance from the next
			  * instruction
			  */
	FORMAT_F32,
	FORMAT_F64_HIGH, /* a double's upper half */
	FORMAT_F64,
	FORMAT_F16,
	FORMAT_BF16,
	FORMAT_COUNT,
};

int float_width(enum number_format format);
double float_decode(enum number_format format, uint64_t bits);

/*
 * Encodes the value, rounded to nearest. Returns false for a NaN, for a value out of range, and for
 * a double that FORMAT_F64_HIGH cannot hold exactly.
 */
bool float_encode(enum number_format format, double value, uint64_t *ret);
