/* Convolutions in which each filter reads few channels, with the vectors along the filters.
 * Everything here is channels last, and has the computed dtype. */
#ifndef GRT_DEPTHWISE_H
#define GRT_DEPTHWISE_H

#include "simd/epilogue.h"
#include "simd/level.h"

/* The channel that filter f multiplies by the weights at depth j. float64 has only the first. */
enum {
    GRT_OWN_CHANNEL,      /* f; the depth is 1 */
    GRT_SWAPPED_CHANNELS, /* f ^ j; the depth is a power of two, and fits in a vector, as f's group does */
    GRT_EVERY_CHANNEL,    /* j */
};

enum { GRT_BAND_ROWS = 8 };

/* A row of the image, and the row of the filter, [taps, depth, filters], that reads it. */
typedef struct {
    const void *image, *filter;
} grt_depthwise_line;

/* Some columns of a few rows of the output. Only the filter's rows that meet the image are given. */
typedef struct {
    grt_depthwise_line *lines; /* those of each row in turn */
    int64_t rows, line_counts[GRT_BAND_ROWS];
    int source;
    int64_t depth, filters;
    int64_t taps, stride, dilation, before, length; /* across: the last is the image's width */
    int64_t start, stop;   /* the output's columns to compute */
    void *out;             /* its column 0. It overlaps nothing that is read */
    int64_t row_stride;
    grt_epilogue epilogue; /* for `out`; only the early steps are done */
} grt_depthwise_band;

typedef struct {
    void (*band)(const grt_depthwise_band *band);
} grt_depthwise_table;

GRT_DECLARE_TABLES(grt_depthwise_table, grt_depthwise)

#endif
