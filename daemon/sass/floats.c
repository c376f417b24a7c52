#include "sass/floats.h"

#include <math.h>

static const struct layout {
	int exponent, fraction;
} layouts[FORMAT_COUNT] = {
	[FORMAT_F32] = { 8, 23 }, [FORMAT_F64_HIGH] = { 11, 20 }, [FORMAT_F64] = { 11, 52 },
	[FORMAT_F16] = { 5, 10 }, [FORMAT_BF16] = { 8, 7 },
};

int float_width(enum number_format format)
{
	return 1 + layouts[format].exponent + layouts[format].fraction;
}

double float_decode(enum number_format format, uint64_t bits)
{
	struct layout layout = layouts[format];
	uint64_t one = UINT64_C(1) << layout.fraction, fraction = bits & (one - 1);
	int top = (1 << layout.exponent) - 1, exponent = (int)(bits >> layout.fraction) & top;
	double magnitude = exponent == top ? (fraction ? NAN : INFINITY)
					   : ldexp((double)(exponent ? one + fraction : fraction),
						   MAX(exponent, 1) - top / 2 - layout.fraction);
	return copysign(magnitude, bits >> (float_width(format) - 1) & 1 ? -1 : 1);
}

bool float_encode(enum number_format format, double value, uint64_t *ret)
{
	struct layout layout = layouts[format];
	int top = (1 << layout.exponent) - 1;
	uint64_t infinity = (uint64_t)top << layout.fraction, bits = isinf(value) ? infinity : 0;
	if (isnan(value))
		return false;
	if (isfinite(value) && value != 0) {
		int exponent = MAX(ilogb(value) + top / 2, 1);
		if (exponent >= top)
			return false;
		/* The leading one carries into the exponent, also when rounding has moved it up. */
		bits = ((uint64_t)(exponent - 1) << layout.fraction) +
		       (uint64_t)nearbyint(
			       ldexp(fabs(value), layout.fraction + top / 2 - exponent));
		if (!bits || bits >= infinity)
			return false;
	}
	*ret = bits | (uint64_t)(signbit(value) != 0) << (float_width(format) - 1);
	return format != FORMAT_F64_HIGH || float_decode(format, *ret) == value;
}
