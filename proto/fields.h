/* Parts of the method table that the daemon's handlers use too. */
#pragma once

#include "proto/methods.h"

/* In the order of enum flush_method; ends with NULL. */
extern const char *const flush_method_names[];

/* The values of --strategy; ends with NULL. */
extern const char *const strategy_choice_names[];

/* "auto", and then the names of enum route; ends with NULL. */
extern const char *const route_names[];

/* In the order of enum time_source. */
extern const char *const time_source_names[];

extern const struct field patch_file_fields[];
