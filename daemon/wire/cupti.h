/* The calls and the record of CUPTI that cudalive uses. They are the same in CUDA 12 and 13. */
#pragma once

#include <stddef.h>
#include <stdint.h>

enum { CUPTI_KIND_CONCURRENT_KERNEL = 10, CUPTI_FLUSH_FORCED = 1 };

/* The fields with which every version of CUPTI's kernel record starts. */
struct cupti_kernel {
	uint32_t kind;
	uint16_t configuration, registers;
	uint32_t caches[2];
	uint64_t start, end, completed;
	uint32_t device, context, stream;
	uint32_t grid[3], block[3];
	uint32_t static_shared, dynamic_shared, local[2], correlation;
	int64_t grid_id;
	const char *name;
};

typedef void cupti_buffer_request(uint8_t **buffer, size_t *size, size_t *most_records);
typedef void cupti_buffer_return(void *context, uint32_t stream, uint8_t *buffer, size_t size,
				 size_t used);

/* Each function returns 0 for success. */
int cuptiSubscribe(void **ret, void (*callback)(void), void *argument);
int cuptiUnsubscribe(void *subscriber);
int cuptiActivityRegisterCallbacks(cupti_buffer_request *request, cupti_buffer_return *done);
int cuptiActivityEnable(int kind);
int cuptiActivityDisable(int kind);
int cuptiActivityFlushAll(uint32_t flags);
int cuptiActivityGetNextRecord(uint8_t *buffer, size_t used, struct cupti_kernel **record);
int cuptiFinalize(void);
