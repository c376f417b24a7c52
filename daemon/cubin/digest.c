#include "cubin/digest.h"

#include <sys/types.h>

#include <sha2.h>

void digest_of(const void *data, size_t size, struct digest *ret)
{
	SHA2_CTX context;
	SHA256Init(&context);
	SHA256Update(&context, data, size);
	SHA256Final(ret->bytes, &context);
}
