/* Optimizer steps on float32 variables, in place. */
#ifndef GRT_UPDATES_H
#define GRT_UPDATES_H

#include <stdint.h>

#include "simd/level.h"

enum { GRT_MOST_VARIABLES = 3, GRT_MOST_SETTINGS = 6 };
enum { GRT_DESCENT, GRT_MOMENTUM, GRT_KERAS_MOMENTUM, GRT_ADAM, GRT_RMS_PROP, GRT_ADAGRAD };

typedef struct {
    int rule;
    int option; /* use_nesterov, or update_slots */
    float *variables[GRT_MOST_VARIABLES];
    float settings[GRT_MOST_SETTINGS]; /* the op's scalar inputs in order, then zeros */
    const float *grad;
} grt_update;

typedef struct {
    void (*step)(const grt_update *update, int64_t start, int64_t stop);
} grt_updates_table;

GRT_DECLARE_TABLE(grt_updates_table, grt_updates)

#endif
