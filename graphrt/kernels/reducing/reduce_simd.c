/* Accuracy  Floats are summed in short runs, whose totals are added in double precision.
 * Order     It depends only on the block's sizes.
 * Speed     The compiler vectorizes across columns. Narrow blocks are first viewed as wider ones.
 */
#include "reduce_simd.h"
#include "simd/rows.h"
#include "simd/stored.h"

typedef int32_t int32;
typedef int64_t int64;
typedef uint8_t truth;

#define SUM(a, b) ((a) + (b))
#define PROD(a, b) ((a) * (b))
#define MAX(a, b) (((b) > (a)) | ((b) != (b)) ? (b) : (a))
#define MIN(a, b) (((b) < (a)) | ((b) != (b)) ? (b) : (a))
#define PARAMETERS void *output, const void *input, const grt_block *block
#define COLUMNS _Pragma("GCC ivdep") for (int64_t j = 0; j < width; j++)

enum { FOLDED_WIDTH = 64 };

/* `Run` is the type in which four rows may be combined. */
#define DEFINE_COLUMNS(name, T, Run, Total, OP)                                                    \
    V_INLINE Run name##_pair(Run a, Run b) { return OP(a, b); }                                    \
    V_INLINE Total name##_join(Total a, Total b) { return OP(a, b); }                              \
    static void name##_columns(Total *out, const T *in, int64_t rows, int64_t width,               \
                               int64_t stride) {                                                   \
        COLUMNS out[j] = in[j];                                                                    \
        for (in += stride, rows--; rows >= 4; in += 4 * stride, rows -= 4)                         \
            COLUMNS out[j] = name##_join(                                                          \
                out[j], name##_pair(name##_pair(in[j], in[j + stride]),                            \
                                    name##_pair(in[j + 2 * stride], in[j + 3 * stride])));         \
        for (; rows; in += stride, rows--) COLUMNS out[j] = name##_join(out[j], in[j]);            \
    }

/* The same for the extremes of floats, whose test for NaN keeps the compiler from vectorizing. */
#define DEFINE_EXTREME_COLUMNS(name, OP, combine)                                                  \
    V_INLINE real name##_join(real a, real b) { return OP(a, b); }                                 \
    static void name##_columns(real *out, const real *in, int64_t rows, int64_t width,             \
                               int64_t stride) {                                                   \
        for (int64_t i = 0; i < rows; i += 4, in += 4 * stride) {                                  \
            const real *first = i ? out : in;                                                      \
            int64_t last = rows - i > 4 ? 3 : rows - i - 1;                                        \
            for (int64_t j = 0; j < width; j += V_LANES) {                                         \
                vreal peak = v_load_as(V_DTYPE, first + j, width - j);                             \
                _Pragma("GCC unroll 4") for (int k = 0; k < 4; k++) {                              \
                    const real *row = in + (k < last ? k : last) * stride;                         \
                    peak = combine(peak, v_load_as(V_DTYPE, row + j, width - j));                  \
                }                                                                                  \
                v_store_as(V_DTYPE, out + j, peak, width - j);                                     \
            }                                                                                      \
        }                                                                                          \
    }

#define DEFINE_REDUCTION(name, T, Run, Total, OP, row) \
    DEFINE_COLUMNS(name, T, Run, Total, OP) DEFINE_FROM_COLUMNS(name, T, Total, row)

/* `row` reduces a contiguous row. */
#define DEFINE_FROM_COLUMNS(name, T, Total, row)                                                   \
    /* Dense rows that are narrow: `fold` of them at a time count as one. */                       \
    static void name##_folded(Total *out, const T *in, int64_t rows, int64_t width) {              \
        int64_t fold = width == 1 ? FOLDED_WIDTH : 16, done = rows / fold * fold;                  \
        Total parts[16 * FOLDED_WIDTH];                                                            \
        name##_columns(parts, in, rows / fold, fold * width, fold * width);                        \
        for (int64_t j = 0; j < (rows - done) * width; j++)                                        \
            parts[j] = name##_join(parts[j], in[done * width + j]);                                \
        for (int64_t half = fold / 2 * width; half >= width; half /= 2)                            \
            _Pragma("GCC ivdep") for (int64_t j = 0; j < half; j++)                                \
                parts[j] = name##_join(parts[j], parts[half + j]);                                 \
        COLUMNS out[j] = parts[j];                                                                 \
    }                                                                                              \
    V_INLINE Total name##_any_row(const T *in, int64_t length) {                                   \
        Total total = in[0];                                                                       \
        if (length >= FOLDED_WIDTH) name##_folded(&total, in, length, 1);                          \
        else for (int64_t i = 1; i < length; i++) total = name##_join(total, in[i]);               \
        return total;                                                                              \
    }                                                                                              \
    static void name(PARAMETERS) {                                                                 \
        Total *out = output;                                                                       \
        const T *in = input;                                                                       \
        const grt_block b = *block;                                                                \
        if (b.stride == 1)                                                                         \
            for (int64_t o = 0; o < b.outer; o++) out[o] = row(in + o * b.outer_stride, b.length); \
        else                                                                                       \
            for (int64_t o = 0; o < b.outer; o++, in += b.outer_stride, out += b.width)            \
                if (b.stride == b.width && b.width < FOLDED_WIDTH && b.length >= 32)               \
                    name##_folded(out, in, b.length, b.width);                                     \
                else name##_columns(out, in, b.length, b.width, b.stride);                         \
    }

V_INLINE real row_extreme(const real *row, int64_t count, real sign) {
    int has_nan;
    real peak = row_peak(row, count, sign, &has_nan);
    return has_nan ? NAN : sign * peak;
}
V_INLINE real row_max(const real *row, int64_t count) { return row_extreme(row, count, 1); }
V_INLINE real row_min(const real *row, int64_t count) { return row_extreme(row, count, -1); }

/* A row is searched in runs, and only a run that holds something better is looked at closely. */
#define DEFINE_POSITION(name, T, BEATS, worst)                                             \
    V_INLINE int64_t name##_in_row(const T *in, int64_t length) {                          \
        T best = worst;                                                                    \
        int64_t position = 0;                                                              \
        for (int64_t start = 0; start < length; start += 32) {                             \
            int count = length - start < 32 ? length - start : 32, is_better = count < 32; \
            if (!is_better)                                                                \
                _Pragma("GCC unroll 1") for (int i = 0; i < 32; i++)                       \
                    is_better |= in[start + i] BEATS best;                                 \
            for (int64_t i = start; is_better && i < start + count; i++) {                 \
                position ^= (position ^ i) & -(int64_t)(in[i] BEATS best);                 \
                best = in[i] BEATS best ? in[i] : best;                                    \
            }                                                                              \
        }                                                                                  \
        return position;                                                                   \
    }                                                                                      \
    static void name(PARAMETERS) {                                                         \
        int64_t *out = output, width = block->width;                                       \
        T best[GRT_MOST_COLUMNS];                                                          \
        for (int64_t o = 0; o < block->outer; o++, out += width) {                         \
            const T *in = (const T *)input + o * block->outer_stride;                      \
            if (block->stride == 1) {                                                      \
                *out = name##_in_row(in, block->length);                                   \
                continue;                                                                  \
            }                                                                              \
            COLUMNS best[j] = worst, out[j] = 0;                                           \
            for (int64_t i = 0; i < block->length; i++, in += block->stride) COLUMNS {     \
                out[j] ^= (out[j] ^ i) & -(int64_t)(in[j] BEATS best[j]);                  \
                best[j] = in[j] BEATS best[j] ? in[j] : best[j];                           \
            }                                                                              \
        }                                                                                  \
    }

/* Short rows of floats go V_LANES at a time. `formula` gives their results as a vector. */
#define DEFINE_SHORT(name, Total, formula)                                        \
    static void name(PARAMETERS) {                                                \
        const grt_block b = *block;                                               \
        if (b.stride != 1 || b.length > SHORT_ROW) {                              \
            name##_in_general(output, input, block);                              \
            return;                                                               \
        }                                                                         \
        for (int64_t o = 0; o < b.outer; o += V_LANES) {                          \
            const real *in = (const real *)input + o * b.outer_stride;            \
            int64_t rows = b.outer - o, pitch = b.outer_stride, width = b.length; \
            vreal results = formula;                                              \
            Total *out = (Total *)output + o;                                     \
            if (rows >= V_LANES) EACH_LANE(r) out[r] = results[r];                \
            else for (int r = 0; r < rows; r++) out[r] = results[r];              \
        }                                                                         \
    }

V_INLINE vreal short_extremes(const real *in, int64_t pitch, int64_t rows, int64_t width,
                               real sign) {
    vreal peaks;
    FOLD_ROWS(peaks, in, pitch, rows, width, v_maximum, -INFINITY, sign * x);
    return sign * peaks;
}

V_INLINE vreal short_positions(const real *in, int64_t pitch, int64_t rows, int64_t width,
                                real sign) {
    vreal firsts, peaks = short_peaks(in, pitch, rows, width, sign);
    vreal lanes = __builtin_convertvector(v_lane_numbers(), vreal), none = v_set(INFINITY);
    FOLD_ROWS(firsts, in, pitch, rows, width, v_min, INFINITY,
              v_select(x == sign * peaks[r], lanes + (real)at, none));
    return v_select(peaks > -INFINITY, firsts, v_zero());
}

#define PLAIN(name, T, OP) REDUCTION(name##_##T, T, T, T, OP, name##_##T##_any_row)
#define NUMBER(T) PLAIN(prod, T, PROD)
#define EXTREMES(T, lowest, highest)   \
    PLAIN(max, T, MAX)                 \
    PLAIN(min, T, MIN)                 \
    POSITION(argmax_##T, T, >, lowest) \
    POSITION(argmin_##T, T, <, highest)

#define INTEGER_LOOPS                                                           \
    NUMBER(int32) NUMBER(int64) PLAIN(sum, int64, SUM)                          \
    REDUCTION(sum_int32, int32, int64, int64, SUM, sum_int32_any_row)           \
    EXTREMES(int32, INT32_MIN, INT32_MAX) EXTREMES(int64, INT64_MIN, INT64_MAX) \
    EXTREMES(truth, 0, 1)

#define LOOPS                                                             \
    NUMBER(real) V_BY_DTYPE(INTEGER_LOOPS, )                              \
    SHORT(sum_real, double, short_sums(in, pitch, rows, width))           \
    SHORT(max_real, real, short_extremes(in, pitch, rows, width, 1))      \
    SHORT(min_real, real, short_extremes(in, pitch, rows, width, -1))     \
    SHORT(argmax_real, int64, short_positions(in, pitch, rows, width, 1)) \
    SHORT(argmin_real, int64, short_positions(in, pitch, rows, width, -1))

DEFINE_REDUCTION(sum_real_in_general, real, real, double, SUM, row_sum)
DEFINE_EXTREME_COLUMNS(max_real_in_general, MAX, v_maximum)
DEFINE_EXTREME_COLUMNS(min_real_in_general, MIN, v_minimum)
DEFINE_FROM_COLUMNS(max_real_in_general, real, real, row_max)
DEFINE_FROM_COLUMNS(min_real_in_general, real, real, row_min)
DEFINE_POSITION(argmax_real_in_general, real, >, -INFINITY)
DEFINE_POSITION(argmin_real_in_general, real, <, INFINITY)

#define SHORT DEFINE_SHORT
#define REDUCTION DEFINE_REDUCTION
#define POSITION DEFINE_POSITION
LOOPS
#undef REDUCTION
#undef POSITION
#undef SHORT

#define REDUCTION(name, ...) {#name, name},
#define POSITION REDUCTION
#define SHORT REDUCTION
static const grt_axis_loop all[] = {LOOPS{NULL, NULL}};

static void narrow(int dtype, void *to, const void *from, int64_t count) {
    narrow_row(dtype, to, from, count);
}

const grt_reduce_table GRT_AT_LEVEL(grt_reduce) = {all, narrow};
