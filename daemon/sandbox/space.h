/* A capture's memory on the GPU, at the addresses that it had in the program. */
#pragma once

#include "capture/capture.h"
#include "cuda/calls.h"

/* Before the process maps any large memory: keeps that off those addresses. */
void space_claim(const struct capture *capture);

/* Starts CUDA on the first visible GPU, and maps the areas. ERR_BUSY if their addresses are taken.
 */
struct error *space_open(const struct capture *capture);

/* An error with the driver's word for the result, or NULL. */
struct error *driver_error(CUresult result, const char *call);

#define DRIVER_TRY(name, ...) TRY(driver_error(cuda.name(__VA_ARGS__), #name))

/* 0 where the driver does not tell. */
int device_attribute(CUdevice_attribute attribute);
