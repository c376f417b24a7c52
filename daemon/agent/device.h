/* The agent's work on a GPU, in the program's primary context and a stream of its own. */
#pragma once

#include "wire/channel.h"

struct error *device_serve(struct channel *channel);
