/* The start that the host side of every test program shares. */
#pragma once

#include <fcntl.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <unistd.h>

#include "board.h"

static inline struct board *board_map(const char *path)
{
	alarm(LIFETIME_S);
	prctl(PR_SET_PTRACER, PR_SET_PTRACER_ANY);
	void *page = mmap(NULL, sizeof(struct board), PROT_READ | PROT_WRITE, MAP_SHARED,
			  open(path, O_RDWR | O_CLOEXEC), 0);
	if (page == MAP_FAILED)
		abort();
	return (struct board *)page;
}
