/* The start and the end of a command on a program, between which its catalog is current. */
#pragma once

#include "engine/program.h"

/*
 * Starts a command. Brings the catalog up to date, notices patches whose modules have gone, and
 * settles those whose outcome was unknown. Call program_end() even after an error.
 */
struct error *program_begin(struct program *program);

/*
 * Like program_begin(), at a cost that does not grow with the program. The catalog may lag, and
 * then refuses a name that an unloaded function has too, with ERR_NOT_LOADED.
 */
struct error *program_begin_quickly(struct program *program);

void program_end(struct program *program);

/* Reads every patched function and every rule, so that the patch list matches the program. */
struct error *program_verify(struct program *program);
