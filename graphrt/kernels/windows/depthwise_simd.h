/* Depthwise convolution of channels-last images, with the vectors along the channels.
 * Everything here has the computed dtype. */
#ifndef GRT_DEPTHWISE_H
#define GRT_DEPTHWISE_H

#include "simd/epilogue.h"
#include "simd/level.h"

/* A row of the image, and the row of the filter, [taps, channels], that reads it. */
typedef struct {
    const void *image, *filter;
} grt_depthwise_line;

/* Part of one row of the output. Only the filter's rows that meet the image are given. */
typedef struct {
    grt_depthwise_line *lines;
    int64_t line_count, channels;
    int64_t taps, stride, dilation, before, length; /* across: the last is the image's width */
    int64_t start, stop; /* the output's columns to compute */
    void *out;           /* its column 0. It overlaps nothing that is read */
    grt_epilogue epilogue;   /* for `out`; only the early steps are done */
} grt_depthwise_row;

typedef struct {
    void (*row)(const grt_depthwise_row *row);
} grt_depthwise_table;

GRT_DECLARE_TABLES(grt_depthwise_table, grt_depthwise)

#endif
