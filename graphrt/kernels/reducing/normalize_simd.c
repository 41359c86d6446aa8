/* Speed  Each pass over a row waits for the result of the last, which for a short row takes longer
 *        than the pass. So rows go through each pass in batches, and their waits overlap. */
#include "normalize_simd.h"
#include "simd/rows.h"
#include "simd/stored.h"

enum { MOST_ROWS = 16, BATCH_ELEMENTS = 2048, NARROW = 64, NARROW_ROWS = 32 };

#define PARAMETERS void *output, const void *input, int64_t rows, int64_t width, const grt_norm *norm
#define EACH_BATCH                                                           \
    for (int64_t most = width > BATCH_ELEMENTS ? 1 : BATCH_ELEMENTS / width, \
                 limit = most < MOST_ROWS ? most : MOST_ROWS, batch;         \
         (batch = rows < limit ? rows : limit);                              \
         rows -= batch, in += batch * width, out += batch * width)
#define EACH_ROW for (int64_t r = 0; r < batch; r++)

/* to[i] = formula, in the vectors `x` of `from` and LOAD(other) of any other row. */
#define MAP_ROW(to, from, formula)                         \
    do {                                                   \
        int64_t at = 0;                                    \
        int lanes = V_LANES;                               \
        for (; at + V_LANES <= width; at += V_LANES) {     \
            vreal x = LOAD(from);                          \
            v_store(to + at, formula);                     \
        }                                                  \
        if ((lanes = width - at) > 0 && lanes < V_LANES) { \
            vreal x = LOAD(from);                          \
            v_store_first(to + at, formula, lanes);        \
        }                                                  \
    } while (0)
#define LOAD(row) (lanes == V_LANES ? v_load(row + at) : v_load_first(row + at, lanes))

V_INLINE vreal stored(real *out, vreal v, int lanes) {
    if (lanes == V_LANES) v_store(out, v);
    else v_store_first(out, v, lanes);
    return v;
}

/* `peaks` has room for whole vectors. */
static void find_peaks(real *peaks, const real *in, int64_t batch, int64_t width) {
    if (width > SHORT_ROW || batch < V_LANES / 2)
        EACH_ROW peaks[r] = row_peak(in + r * width, width, 1, NULL);
    else
        for (int64_t r = 0; r < batch; r += V_LANES)
            v_store(peaks + r, short_peaks(in + r * width, width, batch - r, width, 1));
}

/* to[r] = formula, for each row r of a batch. Whole vectors run on into the next row, which is
 * written later, so `to` must not be `from`. */
#define MAP_NARROW_ROWS(to, from, formula)                                       \
    EACH_ROW for (int64_t at = r * width; at < (r + 1) * width; at += V_LANES) { \
        int lanes = batch * width - at < V_LANES ? batch * width - at : V_LANES; \
        vreal x = LOAD(from);                                                    \
        stored(to + at, formula, lanes);                                         \
    }

/* Narrow rows would leave lanes idle, so their exponentials are taken as if they were one row. */
static void narrow_softmax(real *out, const real *in, int64_t rows, int64_t width, int is_log) {
    real shifted[NARROW_ROWS * NARROW], powers[NARROW_ROWS * NARROW], each[NARROW_ROWS];
    for (int64_t batch; (batch = rows < NARROW_ROWS ? rows : NARROW_ROWS);
         rows -= batch, in += batch * width, out += batch * width) {
        find_peaks(each, in, batch, width);
        MAP_NARROW_ROWS(shifted, in, x - each[r])
        for (int64_t at = 0; at < batch * width; at += V_LANES)
            v_store(powers + at, v_exp(v_load(shifted + at)));
        for (int64_t r = 0; r < batch; r += V_LANES) {
            vreal totals = short_sums(powers + r * width, width, batch - r, width);
            v_store(each + r, is_log ? v_log(totals) : 1 / totals);
        }
        if (is_log) MAP_NARROW_ROWS(out, shifted, x - each[r])
        else MAP_NARROW_ROWS(out, powers, x * each[r])
    }
}

static void softmax(PARAMETERS) {
    real *out = output;
    const real *in = input;
    if (width <= NARROW) {
        narrow_softmax(out, in, rows, width, 0);
        return;
    }
    real peaks[MOST_ROWS];
    double totals[MOST_ROWS];
    EACH_BATCH {
        find_peaks(peaks, in, batch, width);
        EACH_ROW {
            real peak = peaks[r], *row = out + r * width;
            ROW_SUM(totals[r], in + r * width, width, stored(row + at, v_exp(x - peak), lanes));
        }
        EACH_ROW {
            real inverse = 1 / (real)totals[r], *row = out + r * width;
            MAP_ROW(row, row, x * inverse);
        }
    }
}

static void log_softmax(PARAMETERS) {
    real *out = output;
    const real *in = input;
    if (width <= NARROW) {
        narrow_softmax(out, in, rows, width, 1);
        return;
    }
    real peaks[MOST_ROWS], logs[MOST_ROWS] = {0};
    EACH_BATCH {
        find_peaks(peaks, in, batch, width);
        EACH_ROW {
            double total;
            ROW_SUM(total, in + r * width, width, v_exp(x - peaks[r]));
            logs[r] = total;
        }
        for (int r = 0; r < batch; r += V_LANES) v_store(logs + r, v_log(v_load(logs + r)));
        EACH_ROW {
            real peak = peaks[r], logarithm = logs[r];
            MAP_ROW(out + r * width, in + r * width, x - peak - logarithm);
        }
    }
}

/* The variance is taken about the mean, so it stays accurate far from zero. */
static void layer_norm(PARAMETERS) {
    real *out = output;
    const real *in = input, *scale = norm->scale, *offset = norm->offset;
    real means[MOST_ROWS], factors[MOST_ROWS];
    EACH_BATCH {
        EACH_ROW means[r] = norm->is_centered ? row_sum(in + r * width, width) / width : 0;
        EACH_ROW {
            double total;
            real mean = means[r];
            ROW_SUM(total, in + r * width, width, (x - mean) * (x - mean));
            factors[r] = 1 / V_LIBM(sqrt)((real)total / width + (real)norm->epsilon);
        }
        EACH_ROW {
            real mean = means[r], factor = factors[r];
            MAP_ROW(out + r * width, in + r * width,
                    v_fma((x - mean) * factor, LOAD(scale), LOAD(offset)));
        }
    }
}

static void apply(grt_rows_function function, int dtype, PARAMETERS, void *scratch) {
    if (dtype == V_DTYPE) {
        function(output, input, rows, width, norm);
        return;
    }
    int64_t most = width > GRT_WIDENED_ELEMENTS ? 1 : GRT_WIDENED_ELEMENTS / width;
    for (int64_t r = 0; r < rows; r += most) {
        int64_t batch = rows - r < most ? rows - r : most;
        widen_row(scratch, dtype, grt_element(dtype, input, r * width), batch * width);
        function(scratch, scratch, batch, width, norm);
        narrow_row(dtype, grt_element(dtype, output, r * width), scratch, batch * width);
    }
}

const grt_normalize_table GRT_AT_LEVEL(grt_normalize) = {softmax, log_softmax, layer_norm, apply};
