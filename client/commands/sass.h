/* The commands that send SASS text to the daemon, or print the text that it returns. */
#pragma once

#include <stdio.h>

#include "client/invocation.h"

/* Sets the parameter "text" or "path" from a file, or from the standard input for "-". */
struct error *pass_text_of(const char *path, json_t *params);
struct error *prepare_asm(struct invocation *invocation);

/* Writes a listing in a form that asm and edit can read back. */
void write_listing(FILE *out, json_t *result);
void print_listing(json_t *result);

void print_edit(json_t *result);
void print_assembled(json_t *result);
int verdict_assembled(json_t *result);
