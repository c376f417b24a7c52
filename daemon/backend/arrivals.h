/* Launches that the agent holds back until a waiting patch is bound. */
#pragma once

#include "backend/live.h"

/*
 * From now on, the first launch of each function whose mangled name has one of these texts waits
 * until it is admitted. Each text ends with a NUL. With none, no launch waits.
 */
struct error *live_await(struct live *live, const struct bytes *names);

/* Lets the launches of the first `arrived` arrivals go on. */
struct error *live_admit(struct live *live, uint64_t arrived);

/* Where the process has its agent_arrivals; 0 without an agent. */
uint64_t live_arrivals_at(const struct live *live);

/* Reads the agent's arrival counters. Needs no lock. Returns false once the process has ended. */
bool arrivals_read(pid_t pid, uint64_t address, uint64_t *arrived, uint64_t *admitted);

/* Until the request ends, an operation that would have to take the debugger fails instead. */
void live_shun_debugger(struct live *live);

/* Outside a command: the architecture of the program's first GPU, such as 90. */
struct error *live_arch(struct live *live, uint32_t *ret);
