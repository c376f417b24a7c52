/*
 * The kernel driver's requests for a debugger to read and write a memory object, to suspend and
 * resume a context, and to read its faults. NVIDIA's open kernel modules describe them in
 * ctrl83dedebug.h.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#define RM_READ_MEMORY 0x83de0315u
#define RM_WRITE_MEMORY 0x83de0316u
#define RM_SUSPEND_CONTEXT 0x83de0317u
#define RM_RESUME_CONTEXT 0x83de0318u
#define RM_READ_MMU_FAULTS 0x83de0328u

enum { RM_GENERIC_FAILURE = 0xffff };

struct rm_access {
	uint32_t memory, length;
	uint64_t offset;
	void *buffer;
};

/* A context's latest MMU faults. Each address is that of the faulting page. */
struct rm_mmu_faults {
	struct {
		uint64_t address;
		uint32_t type, access;
	} items[4];
	uint32_t count;
};

struct rm_control {
	uint32_t client, object, command, flags;
	struct rm_access *params;
	uint32_t size, status;
};

/* The ioctl number: read and write, sizeof(struct rm_control), type 'F', number 0x2a. */
#define RM_CONTROL_REQUEST 0xc020462au

static inline bool rm_is_control(unsigned long request)
{
	return (uint32_t)request == RM_CONTROL_REQUEST;
}
