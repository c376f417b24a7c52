/* Prints results in readable form. */
#pragma once

#include "proto/methods.h"

/* Every line is escaped on its way to the terminal. */
void print_line(const char *format, ...) PRINTF_LIKE(1, 2);
void print_json(json_t *result);
void print_json_line(json_t *result);

/* Prints an error as JSON on the standard output, or as text on the standard error. */
void print_error(const struct error *err, bool json, bool on_one_line);
void print_warnings(json_t *result);
const char *plural(size_t count);

/* A member's value; 0 when it is absent. */
long long int_of(json_t *object, const char *name);
double number_of(json_t *object, const char *name);
bool bool_of(json_t *object, const char *name);

#define FOR_EACH(item, object, name)                                                               \
	for (size_t item##_index = 0;                                                              \
	     ((item) = json_array_get(json_object_get(object, name), item##_index));               \
	     item##_index++)

void print_processes(json_t *result);
void print_attach(json_t *result);
void print_open(json_t *result);
void print_save(json_t *result);
void print_detach(json_t *result);
void print_status(json_t *result);
void print_doctor(json_t *result);
void print_shutdown(json_t *result);
int verdict_status(json_t *result);
int verdict_doctor(json_t *result);

void print_kernels(json_t *result);
void print_kernel_names(json_t *result);
void print_read(json_t *result);
void print_change(json_t *result);
void print_flush(json_t *result);
void print_patches(json_t *result);
void print_diff(json_t *result);
void print_revert(json_t *result);

/* These give text that the caller frees. */
char *text_of_value(json_t *value);
char *text_of_index(json_t *object, const char *name, const char *separator);

void print_warps(json_t *result);
void print_arguments(json_t *result);
void print_launch(json_t *launch, const char *remark);
void print_parameters(json_t *result);
void print_data(json_t *result);

char *text_of_wait(json_t *patch);
char *text_of_probe(json_t *probe);
void print_probe(json_t *result);
void print_probes(json_t *result);
void print_trace(json_t *result);
void print_notification(json_t *notification, bool json);

void print_nan(json_t *result);
void print_catch(json_t *result);

void print_time(json_t *result);
void print_comparison(json_t *result);

void print_try(json_t *result);
void print_checks(json_t *result);
void print_captures(json_t *result);

void print_replacements(json_t *result);

/* Whether this is a result of code.replace that names something which was not replaced. */
bool has_left_out(json_t *result);
