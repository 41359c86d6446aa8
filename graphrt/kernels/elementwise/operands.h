/* Gathers the elements of a broadcast, sliced or padded operand into a dense buffer.
 *
 * Bounds  Nothing is read outside the operand. Up to a vector is written past the last element.
 */
#ifndef GRT_OPERANDS_H
#define GRT_OPERANDS_H

#include "elementwise_simd.h"
#include "movement/pixels.h"

enum { VECTOR_BYTES = sizeof(vfloat) };

typedef uint64_t vwords __attribute__((vector_size(VECTOR_BYTES)));

/* The coordinates of the next element to read. */
typedef struct {
    int64_t at[GRT_MAX_RANK];
} cursor;

V_INLINE int64_t least(int64_t a, int64_t b) { return a < b ? a : b; }
V_INLINE int64_t limited(int64_t x, int64_t low, int64_t high) {
    return x < low ? low : least(x, high);
}

V_INLINE void advance(const grt_access *access, cursor *position, int64_t count) {
    int axis = access->rank - 1;
    int64_t *at = position->at;
    at[axis] += count;
    for (; axis && at[axis] >= access->dims[axis]; axis--) {
        int64_t carry = at[axis] == access->dims[axis] ? 1 : at[axis] / access->dims[axis];
        at[axis] -= carry * access->dims[axis];
        at[axis - 1] += carry;
    }
}

/* The offset that the first `axes` coordinates give. Returns 0 if one of them is in padding. */
V_INLINE int locate(const grt_access *access, const cursor *position, int axes, int64_t *offset) {
    int is_inside = 1;
    *offset = access->offset;
    for (int axis = 0; axis < axes; axis++) {
        int64_t at = position->at[axis];
        is_inside &= (at >= access->low[axis]) & (at < access->high[axis]);
        *offset += at * access->strides[axis];
    }
    return is_inside;
}

V_INLINE vfloat repeated(const void *item, int itemsize) {
    if (itemsize == 4) {
        int32_t word;
        memcpy(&word, item, 4);
        return (vfloat)v_set_int(word);
    }
    if (itemsize == 16) {
        vwords pairs;
        for (int i = 0; i < VECTOR_BYTES; i += 16) memcpy((char *)&pairs + i, item, 16);
        return (vfloat)pairs;
    }
    uint64_t words;
    if (itemsize == 8) memcpy(&words, item, 8);
    else if (itemsize == 2) words = *(const uint16_t *)item * 0x0001000100010001u;
    else words = *(const uint8_t *)item * 0x0101010101010101u;
    return (vfloat)(words + (vwords){0});
}

/* Narrow elements may start where no float can. */
typedef float vbytes __attribute__((vector_size(VECTOR_BYTES), aligned(1), may_alias));
V_INLINE void store_bytes(char *out, vfloat pattern) { *(vbytes *)out = pattern; }

V_INLINE void fill_bytes(char *out, vfloat pattern, int64_t bytes) {
    for (int64_t i = 0; i < bytes; i += VECTOR_BYTES) store_bytes(out + i, pattern);
}

V_INLINE void copy_items(char *out, const char *in, int64_t count, int itemsize) {
    int64_t bytes = count * itemsize, i = 0;
    if (itemsize < 4) {
        memcpy(out, in, bytes);
        return;
    }
#pragma GCC unroll 4
    for (; i + VECTOR_BYTES <= bytes; i += VECTOR_BYTES) {
        v_store((float *)(out + i), v_load((const float *)(in + i)));
        __asm__(""); /* or the loop becomes a call to memcpy, which is slower on short rows */
    }
    if (i < bytes)
        v_store((float *)(out + i), v_load_first((const float *)(in + i), (bytes - i) / 4));
}

V_INLINE void read_run(char *out, const char *in, int64_t stride, int64_t count, int itemsize) {
    if (stride == 1) copy_items(out, in, count, itemsize);
    else if (stride == 0) fill_bytes(out, repeated(in, itemsize), count * itemsize);
    else
        for (int64_t i = 0; i < count; i++)
            memcpy(out + i * itemsize, in + i * stride * itemsize, itemsize);
}

/* `rows` rows of the last axis, each `width` elements from the cursor's column on. */
V_INLINE void gather_rows(char *out, const char *data, const grt_access *access,
                          const cursor *position, int64_t rows, int64_t width, int itemsize) {
    int last = access->rank - 1;
    int64_t offset, column = position->at[last], row = position->at[last - 1];
    int64_t stride = access->strides[last], pitch = access->strides[last - 1];
    int64_t low = limited(access->low[last] - column, 0, width);
    int64_t high = limited(access->high[last] - column, low, width);
    int64_t top = limited(access->low[last - 1] - row, 0, rows);
    int64_t bottom = limited(access->high[last - 1] - row, top, rows);
    if (!locate(access, position, last - 1, &offset) || low == high) bottom = top;
    const char *in = data + (offset + (row + top) * pitch + (column + low) * stride) * itemsize;
    vfloat fill = repeated(&access->fill, least(itemsize, 8)); /* wider ones have no padding */

    fill_bytes(out, fill, top * width * itemsize);
    out += top * width * itemsize;
#define EACH_ROW \
    for (int64_t r = top; r < bottom; r++, in += pitch * itemsize, out += width * itemsize)
    int is_one_vector = high - low == width && width * itemsize <= VECTOR_BYTES;
    if (is_one_vector && stride == 0)
        EACH_ROW store_bytes(out, repeated(in, itemsize));
    else if (high - low == 3 && width == 3 && stride == 1)
        EACH_ROW memcpy(out, in, 3 * itemsize);
    else if (is_one_vector && stride == 1 && itemsize >= 4)
        EACH_ROW v_store((float *)out, v_load_first((const float *)in, width * itemsize / 4));
    else if (high - low == 3 && width == 3 && stride == -1 && pitch == 3) {
        flip_channels(in, out, bottom - top, itemsize);
        out += (bottom - top) * 3 * itemsize;
    } else if (high - low == width)
        EACH_ROW read_run(out, in, stride, width, itemsize);
    else
        EACH_ROW {
            fill_bytes(out, fill, low * itemsize);
            read_run(out + low * itemsize, in, stride, high - low, itemsize);
            fill_bytes(out + high * itemsize, fill, (width - high) * itemsize);
        }
    fill_bytes(out, fill, (rows - bottom) * width * itemsize);
}

V_INLINE void gather_items(char *out, const char *data, const grt_access *access,
                           cursor *position, int64_t count, int itemsize) {
    int last = access->rank - 1;
    while (count) {
        int64_t rows = 1, width = least(count, access->dims[last] - position->at[last]);
        if (width == access->dims[last] && count >= 2 * width)
            rows = least(count / width, access->dims[last - 1] - position->at[last - 1]);
        gather_rows(out, data, access, position, rows, width, itemsize);
        advance(access, position, rows * width);
        out += rows * width * itemsize;
        count -= rows * width;
    }
}

/* `function`, compiled for each item size. */
#define FOR_ITEMSIZE(size, function, ...)     \
    ((size) == 4   ? function(__VA_ARGS__, 4) \
     : (size) == 8 ? function(__VA_ARGS__, 8) \
     : (size) == 16 ? function(__VA_ARGS__, 16) \
     : (size) == 2 ? function(__VA_ARGS__, 2) \
                   : function(__VA_ARGS__, 1))

/* The next `count` elements. The cursor moves past them. */
static __attribute__((noinline)) void gather(char *out, const char *data, const grt_access *access,
                                             cursor *position, int64_t count) {
    FOR_ITEMSIZE(access->itemsize, gather_items, out, data, access, position, count);
}

/* Fix the runs of `length` elements that start at `first` and every `period` after it.
 * They are read from `wrapped`, which counts as `out` does, or if that is NULL they are `fill`. */
V_INLINE void mend_gaps(char *out, int64_t count, int64_t first, int64_t length, int64_t period,
                        const char *wrapped, uint64_t word, int itemsize) {
    const uint64_t fill[2] = {word};
    if (length == 1) {
        for (int64_t i = first; i < count; i += period)
            memcpy(out + i * itemsize, wrapped ? wrapped + i * itemsize : (char *)&fill, itemsize);
        return;
    }
    for (; first < count; first += period) {
        int64_t i = first < 0 ? 0 : first, stop = least(first + length, count);
        if (wrapped) memcpy(out + i * itemsize, wrapped + i * itemsize, (stop - i) * itemsize);
        else for (; i < stop; i++) memcpy(out + i * itemsize, &fill, itemsize);
    }
}

V_INLINE char *shifted_items(char *out, char *data, const grt_access *access, int64_t start,
                             int64_t count, int itemsize) {
    int64_t offset = access->offset + start;
    char *in = data + offset * itemsize, *found = in;
    for (int axis = 0; axis < access->rank; axis++) {
        int64_t stride = access->strides[axis], period = access->dims[axis] * stride;
        int64_t length = period - (access->high[axis] - access->low[axis]) * stride;
        if (!length) continue;
        int64_t phase = start < period ? start : start % period;
        int64_t first = access->high[axis] * stride - period - phase;
        while (first + length <= 0) first += period;
        if (first >= count) continue;
        if (found != out) {
            int64_t low = limited(-offset, 0, count);
            int64_t high = limited(access->source_size - offset, low, count);
            copy_items(out + low * itemsize, in + low * itemsize, high - low, itemsize);
            found = out;
        }
        const char *wrapped = in + (access->low[axis] ? period : -period) * itemsize;
        mend_gaps(out, count, first, length, period, access->wraps ? wrapped : NULL, access->fill,
                  itemsize);
    }
    return found;
}

/* `count` elements of a shifted operand from `start` on: where they lie if none is padding, and
 * otherwise in `out`, by one long copy that is then fixed. */
static __attribute__((noinline)) char *shifted(char *out, char *data, const grt_access *access,
                                               int64_t start, int64_t count) {
    return FOR_ITEMSIZE(access->itemsize, shifted_items, out, data, access, start, count);
}

#endif
