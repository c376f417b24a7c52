#include "base/progress.h"

void progress_say(const struct progress *progress, const char *format, ...)
{
	va_list args;
	va_start(args, format);
	autofree char *text = xvasprintf(format, args);
	va_end(args);
	if (progress)
		progress->report(progress, text);
}
