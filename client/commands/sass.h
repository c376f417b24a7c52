/* SASS text on its way to and from the daemon. */
#pragma once

#include <stdio.h>

#include "client/invocation.h"

/* Sets the parameter "text" or "path" from a file, or from the standard input for "-". */
struct error *pass_text_of(const char *path, json_t *params);
struct error *prepare_asm(struct invocation *invocation);

/* In a form that asm and edit read back. */
void write_listing(FILE *out, json_t *result);
void print_listing(json_t *result);

void print_edit(json_t *result);
void print_assembled(json_t *result);
int verdict_assembled(json_t *result);
