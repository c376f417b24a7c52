/* A capture's memory on the GPU, at the addresses that it had in the program. */
#pragma once

#include "capture/capture.h"
#include "cuda/calls.h"

/* Reserves the capture's addresses in this process. Call it before mapping any large memory. */
void space_claim(const struct capture *capture);

/*
 * Starts CUDA on the first visible GPU, and maps the capture's areas. Fails with ERR_BUSY if their
 * addresses are taken.
 */
struct error *space_open(const struct capture *capture);

/* Returns an error that names the CUresult, or NULL for success. */
struct error *driver_error(CUresult result, const char *call);

#define DRIVER_TRY(name, ...) TRY(driver_error(cuda.name(__VA_ARGS__), #name))

/* Returns 0 if the driver does not report the attribute. */
int device_attribute(CUdevice_attribute attribute);
