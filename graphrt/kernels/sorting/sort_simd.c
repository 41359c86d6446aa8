#include "sort_simd.h"

#include "bitonic.h"

enum { KEY_BITS = 8 * V_REAL_BYTES, BLOCK_KEYS = BLOCK * V_LANES, MOST_DEPTH = 32 };

#define TOP(bits) ((lane_int)((bits) >> (64 - KEY_BITS)))
#define ITEM_CASE(bits, ...) case bits / 8: { typedef uint##bits##_t T; __VA_ARGS__; } break;
#define WITH_ITEM(itemsize, ...)                                                          \
    switch (itemsize) {                                                                   \
        ITEM_CASE(8, __VA_ARGS__) ITEM_CASE(16, __VA_ARGS__) ITEM_CASE(32, __VA_ARGS__)   \
        V_BY_DTYPE(, ITEM_CASE(64, __VA_ARGS__))                                          \
    }

V_INLINE int64_t vectors_of(int64_t count) { return (count + V_LANES - 1) / V_LANES; }
V_INLINE int64_t blocks_of(int64_t count) { return (count + BLOCK_KEYS - 1) / BLOCK_KEYS * BLOCK; }
V_INLINE vint chosen(vint mask, vint a, vint b) { return (vint)v_select(mask, (vreal)a, (vreal)b); }

V_INLINE vint lesser(vint a, vint b) {
    v_order(&a, &b);
    return a;
}

/* Both zeros have the key 0. */
V_INLINE vint key_of(grt_order order, vint bits) {
    bits ^= TOP(order.flip);
    if (!order.infinity) return bits;
    const vint size = bits & LAST_KEY, sign = bits >> (KEY_BITS - 1);
    const vint of_nan = v_set_int(order.is_nan_first ? -LAST_KEY : LAST_KEY);
    return chosen(size > TOP(order.infinity), of_nan, sign - (size ^ sign));
}

/* `count` elements, at most a vector's, each at the top of its lane. */
V_INLINE vint load_bits(int itemsize, const char *data, int64_t count) {
    if (itemsize == V_REAL_BYTES)
        return (vint)(count == V_LANES ? v_load((const real *)data)
                                       : v_load_first((const real *)data, count));
    vuint bits = {0};
    WITH_ITEM(itemsize, {
        T __attribute__((vector_size(V_LANES * sizeof(T)))) items = {0};
        memcpy(&items, data, count * sizeof(T));
        bits = __builtin_convertvector(items, vuint) << (KEY_BITS - 8 * sizeof(T));
    })
    return (vint)bits;
}

V_INLINE void least_keys_of(int itemsize, grt_order order, const char *data, int64_t count, int depth,
                            vkeys *out) {
    while (count > 0) {
        vint least = v_set_int(LAST_KEY);
        int left = depth;
        for (; left && count >= V_LANES; left--, count -= V_LANES, data += V_LANES * itemsize)
            least = lesser(least, key_of(order, load_bits(itemsize, data, V_LANES)));
        if (left && count) {
            const vint keys = key_of(order, load_bits(itemsize, data, count & (V_LANES - 1)));
            least = chosen(v_lane_numbers() < (lane_int)count, lesser(least, keys), least), count = 0;
        }
        *out++ = least;
    }
}

/* The least key in each lane of every `depth` vectors, of up to `most` elements from `start` on. */
static void least_keys(const grt_row *row, int64_t start, int64_t most, int depth, vkeys *out) {
    const int64_t count = row->length - start < most ? row->length - start : most;
    WITH_ITEM(row->order.itemsize,
              least_keys_of(sizeof(T), row->order, row->data + start * sizeof(T), count, depth, out))
}

static lane_int key_at(grt_order order, const char *data, int64_t index) {
    lane_uint bits = 0;
    WITH_ITEM(order.itemsize, bits = (lane_uint)((const T *)data)[index] << (KEY_BITS - 8 * sizeof(T)))
    return key_of(order, v_set_int(bits))[0];
}

/* A key that at least `k` of `keys` reach: the kth among the least of each of some groups.
 * The groups interleave, so sorted input does no harm. They lie after the keys. */
static lane_int threshold_of(vkeys *keys, int64_t count, int64_t k) {
    int64_t size = 1;
    while (size * V_LANES < 2 * k) size *= 2;
    if (size > count) return LAST_KEY;
    vkeys *groups = keys + count;
    for (int64_t i = 0; i < size; i++) {
        vint least = keys[i];
        for (int64_t j = i + size; j < count; j += size) least = lesser(least, keys[j]);
        groups[i] = least;
    }
    sort_vectors(groups, size, NULL);
    return ((const lane_int *)groups)[k - 1];
}

/* One pass keeps the least keys of short stretches. Only those that reach the threshold are read again. */
static int64_t select_first(const grt_row *row, int64_t k, const void *bound, char *values,
                            int32_t *places) {
    const int64_t length = row->length;
    int depth = 1;
    while (depth < MOST_DEPTH && 64 * k * depth * depth < length && 512 * k < length) depth *= 2;
    const int64_t stretch = depth * V_LANES, stretches = (length + stretch - 1) / stretch;
    vkeys *least = row->keys, again[MOST_DEPTH];
    least_keys(row, 0, length, depth, least);
    const lane_int threshold = threshold_of(least, stretches, k);
    lane_int limit = threshold;
    if (bound && key_at(row->order, bound, 0) <= limit) limit = key_at(row->order, bound, 0) - 1;
    int64_t count = 0, ties = 0;
    for (int64_t start = 0, step = depth > 1 ? stretch : 64; start < length; start += step) {
        if (depth > 1 && !v_lanes_at_most(*least++, v_set_int(limit))) continue;
        if (depth > 1) least_keys(row, start, step, 1, again);
        const lane_int *keys = depth > 1 ? (const lane_int *)again : (const lane_int *)least + start;
        const int64_t size = length - start < step ? length - start : step;
        for (int64_t at = 0; at < size; at += 64)
            for (uint64_t bits = v_bits_at_most(keys + at, size - at, limit); bits; bits &= bits - 1) {
                places[count++] = start + at + __builtin_ctzll(bits);
                ties += keys[at + __builtin_ctzll(bits)] == threshold;
            }
        if (ties >= k && threshold == ~LAST_KEY) break;
        if (ties >= k) limit = threshold - 1;
    }
    WITH_ITEM(row->order.itemsize,
              for (int64_t i = 0; i < count; i++) ((T *)values)[i] = ((const T *)row->data)[places[i]])
    return count;
}

/* Wide integers are mostly small. */
static int spare_bits(const grt_row *row) {
    const lane_int *items = (const lane_int *)row->data, flip = TOP(row->order.flip);
    lane_uint used = 1;
    for (int64_t i = 0; i < row->length; i++)
        used |= (items[i] ^ flip) ^ (items[i] ^ flip) >> (KEY_BITS - 1);
    return __builtin_clzll(used) - (64 - KEY_BITS) - 1;
}

V_INLINE lane_int index_mask(const grt_row *row) { return ((lane_uint)1 << row->index_bits) - 1; }
V_INLINE vkeys *keys_from(const grt_row *row, int64_t start) {
    return (vkeys *)((lane_int *)row->keys + start);
}

static void sort(const grt_row *row, int64_t start, int64_t stop, grt_watch *watch) {
    vkeys *keys = keys_from(row, start);
    const int64_t count = vectors_of(stop - start);
    const lane_int mask = index_mask(row), shift = row->shift;
    if (!count) return;
    EACH(i, BLOCK) keys[blocks_of(stop - start) - BLOCK + i] = v_set_int(LAST_KEY);
    least_keys(row, start, stop - start, 1, keys);
    for (int64_t i = 0; mask && i < count; i++) {
        const vint indices = v_lane_numbers() + (lane_int)(start + i * V_LANES);
        const vint both = ((vint)((vuint)keys[i] << shift) & ~mask) | indices;
        keys[i] = chosen(indices < (lane_int)stop, both, v_set_int(LAST_KEY));
    }
    sort_vectors(keys, count, watch);
}

static void cross_part(const grt_row *row, int64_t start, int ways, int64_t chunk, int part, int parts) {
    const int64_t stride = chunk / V_LANES;
    cross(ways, 1, keys_from(row, start), blocks_of(row->length - start), stride, stride * part / parts,
          stride * (part + 1) / parts);
}

static void merge_chunk(const grt_row *row, int64_t start, int64_t stop, grt_watch *watch) {
    merge(keys_from(row, start), blocks_of(stop - start), 0, watch);
}

/* Each run of keys with the same top is sorted again, by the bits that its indices had displaced. */
static void settle(const grt_row *row, int64_t k, grt_watch *watch) {
    lane_int *keys = row->keys, after[BLOCK_KEYS];
    const lane_int mask = index_mask(row);
    for (int64_t start = 0, stop; start < k; start = stop) {
        int is_sorted = 1;
        for (stop = start + 1; stop < row->length && !((keys[stop] ^ keys[start]) & ~mask);) stop++;
        for (int64_t i = start; stop - start > 1 && i < stop; i++) {
            const lane_uint whole = key_at(row->order, row->data, keys[i] & mask);
            keys[i] = (whole << row->shift & mask) << row->index_bits | (keys[i] & mask);
            is_sorted &= i == start || keys[i - 1] < keys[i];
        }
        if (is_sorted) continue;
        memcpy(after, keys + stop, sizeof after);
        for (int i = 0; i < BLOCK_KEYS; i++) keys[stop + i] = LAST_KEY;
        sort_vectors(keys_from(row, start), vectors_of(stop - start), watch);
        memcpy(keys + stop, after, sizeof after);
        if (grt_must_stop(watch, 100)) return;
    }
}

static int64_t count_below(const lane_int *keys, int64_t count, lane_int key) {
    int64_t first = 0;
    for (; count > 1; count -= count / 2) first += keys[first + count / 2 - 1] < key ? count / 2 : 0;
    return first + (keys[first] < key);
}

/* Keys do not tell the zeros apart, so those are copied from the row in their order. */
static void store_zeros(const grt_row *row, int64_t start, int64_t stop, char *values) {
    const lane_int *keys = row->keys;
    int64_t at = count_below(keys, row->length, 0);
    if (at >= stop || keys[at]) return;
    const int64_t end = count_below(keys, stop, 1);
    WITH_ITEM(row->order.itemsize, for (int64_t i = 0; at < end && i < row->length; i++) {
        const T item = ((const T *)row->data)[i];
        if (at >= start) ((T *)values)[at - start] = item;
        at += !(T)(item << 1);
    })
}

static void store(const grt_row *row, int64_t start, int64_t stop, const grt_ranking *to) {
    const lane_int *keys = (const lane_int *)row->keys + start;
    const lane_int mask = index_mask(row), flip = TOP(row->order.flip);
    const int64_t count = stop - start;
    const int32_t *places = to->places;
    const int is_float = row->order.infinity != 0;
    const void *data = row->data;
    void *values = to->values, *indices = to->indices;
#define ALL for (int64_t i = 0; i < count; i++)
    if (!mask) {
        WITH_ITEM(row->order.itemsize, ALL {
            const lane_uint bits = !is_float ? keys[i] : keys[i] > 0 ? keys[i] | ~LAST_KEY : -keys[i];
            ((T *)values)[i] = (bits ^ flip) >> (KEY_BITS - 8 * sizeof(T));
        })
        if (is_float) store_zeros(row, start, stop, values);
        return;
    }
    if (values) WITH_ITEM(row->order.itemsize, ALL((T *)values)[i] = ((const T *)data)[keys[i] & mask])
#define INDICES(T)                                        \
    if (places) ALL((T *)indices)[i] = places[keys[i] & mask]; \
    else ALL((T *)indices)[i] = keys[i] & mask;
    if (!indices) return;
    if (to->index_size == 4) { INDICES(int32_t) } else { INDICES(int64_t) }
}

/* A lane holds a row, whose elements sink in turn through the best so far. Indices count from the
 * first row of a vector's. */
static void sort_short(const grt_row *row, int64_t rows, int64_t k, grt_ranking to) {
    const int length = row->length, itemsize = row->order.itemsize;
    vkeys keys[GRT_SHORT_ROW], best[GRT_SHORT_ROW];
    int32_t columns[GRT_SHORT_ROW * V_LANES];
    grt_row some = {row->order, row->data, 0, keys, KEY_BITS / 2, 0};
    for (int i = 0; i < V_LANES; i++)
        for (int j = 0; j < length; j++) columns[i * length + j] = j;
    to.places = columns;
    for (; rows > 0; rows -= V_LANES, some.data += some.length * itemsize) {
        const int lanes = rows < V_LANES ? rows : V_LANES;
        const vint lane_numbers = v_lane_numbers();
        const vint firsts = (lane_numbers & (lane_numbers < lanes)) * length;
        some.length = lanes * length;
        least_keys(&some, 0, some.length, 1, keys);
        for (int j = 0; j < length; j++) {
            vint sinking;
            for (int i = 0; i < V_LANES; i++) sinking[i] = ((const lane_int *)keys)[firsts[i] + j];
            sinking = (sinking & ~index_mask(&some)) | (firsts + j);
            for (int n = 0; n < j && n < k; n++) {
                vint held = best[n];
                v_order(&held, &sinking);
                best[n] = held;
            }
            if (j < k) best[j] = sinking;
        }
        for (int n = 0; n < k; n++)
            for (int i = 0; i < V_LANES; i++) ((lane_int *)keys)[i * k + n] = best[n][i];
        store(&some, 0, lanes * k, &to);
        to.values += lanes * k * itemsize;
        if (to.indices) to.indices += lanes * k * to.index_size;
    }
}

const grt_sort_table GRT_AT_LEVEL(grt_sorting) = {select_first, spare_bits, sort,  cross_part,
                                                  merge_chunk,  settle,     store, sort_short};
