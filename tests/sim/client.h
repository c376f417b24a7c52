/* The debugger client's half, in its parts. Each fills its slots of the API's table. */
#pragma once

#include "machine.h"

/* Begins a call that a test can make fail or stall. */
#define STEP(name)                                                                                 \
	do {                                                                                       \
		if (step_fails(name))                                                              \
			return CUDBG_ERROR_INTERNAL;                                               \
		if (!machine)                                                                      \
			return CUDBG_ERROR_UNINITIALIZED;                                          \
	} while (0)

void client_code_fill(struct CUDBGAPI_st *api);
void client_state_fill(struct CUDBGAPI_st *api);
void client_data_fill(struct CUDBGAPI_st *api);

/* The warp that a snapshot lists in that slot of that SM, or NULL. */
struct warp *client_find_warp(uint32_t dev, uint32_t sm, uint32_t slot, const struct grid **grid);

/* Asks the kernel driver for a suspension. */
bool client_code_suspend(void);

/* What a resume does about the breakpoints that have been unset. */
void client_code_on_resume(void);

void client_sockets_open(pid_t target);
bool client_sockets_have_greeted(bool wait);
bool client_sockets_can_detach(void);
void client_sockets_close(void);
