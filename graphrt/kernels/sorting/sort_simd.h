/* Sorts a row of any real dtype, as integer keys that rise in the order wanted.
 *
 * A key has the element's bits at its top, and below them its index, if that is wanted. So equal
 * elements keep their order. Keys have 4 bytes in float32's table and 8 in float64's.
 */
#ifndef GRT_SORT_H
#define GRT_SORT_H

#include <stdint.h>

#include "core/watch.h"
#include "simd/level.h"

enum { GRT_SORT_PADDING = 128 }; /* keys that may be written past the last */
enum { GRT_SHORT_ROW = 128 };

/* Bit patterns are at the top of their 64 bits. */
typedef struct {
    int itemsize, is_nan_first;
    uint64_t flip;     /* what makes an integer its key, or a float one that is to fall */
    uint64_t infinity; /* 0 for integers */
} grt_order;

typedef struct {
    grt_order order;
    const char *data;
    int64_t length; /* below 2^31 */
    void *keys;
    int index_bits; /* 0 if only the values are wanted */
    int shift;      /* leading bits that the keys can do without */
} grt_row;

typedef struct {
    char *values, *indices; /* either may be NULL */
    int index_size;
    const int32_t *places; /* the index to report for each of the row's, or NULL */
} grt_ranking;

typedef struct {
    /* Copies the elements that may be among the first `k`, seldom many more, in their order and
     * with their indices; gives their number. They all come before the element `bound`, if there is
     * one. It works in the memory of twice `length` padded keys. */
    int64_t (*select)(const grt_row *row, int64_t k, const void *bound, char *values, int32_t *places);
    int (*spare_bits)(const grt_row *row);
    /* Makes the keys of these elements, and sorts them. `start` is a multiple of the padding. */
    void (*sort)(const grt_row *row, int64_t start, int64_t stop, grt_watch *watch);
    /* Merging two sorted runs of keys takes a `cross` in any number of parts, and then a `merge` of each
     * `chunk`. That is a power of two, and the first run has `ways` / 2 of them: 1, 2 or 4. */
    void (*cross)(const grt_row *row, int64_t start, int ways, int64_t chunk, int part, int parts);
    void (*merge)(const grt_row *row, int64_t start, int64_t stop, grt_watch *watch);
    /* Where the index left no room for all of an element's bits, puts the first `k` right. */
    void (*settle)(const grt_row *row, int64_t k, grt_watch *watch);
    /* Writes these of the sorted elements to the start of `to`. */
    void (*store)(const grt_row *row, int64_t start, int64_t stop, const grt_ranking *to);
    /* All that for the first `k` of each of `rows` short rows, whose elements fill at most half a key. */
    void (*sort_short)(const grt_row *first, int64_t rows, int64_t k, grt_ranking to);
} grt_sort_table;

GRT_DECLARE_TABLES(grt_sort_table, grt_sorting)

#endif
