/*
 * The machine's GPUs. CUDASIM_TWO_GPUS makes them two. Under CUDASIM_MIG there are two instances of
 * one GPU, and a process sees the one that CUDA_VISIBLE_DEVICES names, or else the first.
 */
#include <string.h>

#include "machine.h"

static bool has_instances(void)
{
	return getenv("CUDASIM_MIG");
}

uint32_t machine_gpu_count(void)
{
	return getenv("CUDASIM_TWO_GPUS") ? 2 : 1;
}

struct gpu_id machine_gpu_id(uint32_t device, bool parent)
{
	struct gpu_id id = { { 0xc0, (uint8_t)device }, has_instances() && !parent };
	const char *chosen = getenv("CUDA_VISIBLE_DEVICES");
	char second[GPU_NAME_SIZE];
	/* Tests that run side by side each have their own folder, and so their own machine. */
	const char *folder = getenv("TMPDIR");
	for (size_t i = 0; folder && !has_instances() && folder[i]; i++)
		id.uuid[8 + i % 8] ^= (uint8_t)folder[i];
	if (!id.is_instance)
		return id;
	id.uuid[2] = 2;
	gpu_id_format(&id, second);
	id.uuid[2] = chosen && strcmp(chosen, second) == 0 ? 2 : 1;
	return id;
}

void machine_gpu_name(uint32_t device, bool parent, char name[static GPU_NAME_SIZE])
{
	struct gpu_id id = machine_gpu_id(device, parent);
	gpu_id_format(&id, name);
}
