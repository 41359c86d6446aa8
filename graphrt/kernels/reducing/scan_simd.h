/* Running totals along lines of elements. Each line's terms are taken strictly in order. */
#ifndef GRT_SCAN_H
#define GRT_SCAN_H

#include <stdint.h>

#include "simd/level.h"

enum { GRT_SCAN_COLUMNS = 512 };

/* Integers are as wide as the table's floats. */
enum { GRT_SCAN_SUM, GRT_SCAN_PROD, GRT_SCAN_INTEGER_SUM, GRT_SCAN_INTEGER_PROD, GRT_SCAN_LOGSUMEXP };

typedef struct {
    int operation, dtype, is_exclusive, is_reverse;
} grt_scan;

/* `out` is laid out as `in`, and may be `in`. */
typedef struct {
    /* Along each of `count` dense rows. */
    void (*rows)(const grt_scan *scan, void *out, const void *in, int64_t count, int64_t length);
    /* Down `count` columns, at most GRT_SCAN_COLUMNS, of rows that are `stride` elements apart. */
    void (*columns)(const grt_scan *scan, void *out, const void *in, int64_t count, int64_t length,
                    int64_t stride);
} grt_scan_table;

GRT_DECLARE_TABLES(grt_scan_table, grt_scans)

#endif
