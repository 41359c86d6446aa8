/* Runs the passes of a Fourier transform. A lane's result never depends on the other lanes. */
#include "lines.h"

enum { CYCLES_PER_ELEMENT = 16 };

/* The address of block `index`, counted over the job's signals and their blocks. */
V_INLINE real *block_at(const grt_fft_pass *pass, const grt_fft_side *side, const grt_fft_job *job,
                        int64_t index) {
    int64_t offset = 0;
    for (int axis = 1; axis >= 0; axis--) {
        const int64_t count = pass->counts[axis];
        if (count > 1) offset += index % count * side->steps[axis + 1], index /= count;
    }
    if (side->buffer <= GRT_FFT_OUTPUT) index += job->first;
    if (side->buffer == GRT_FFT_INPUT && job->starts) {
        const int64_t at = index % job->frames * job->starts_pitch;
        offset += job->unit * (job->starts_itemsize == 4 ? ((const int32_t *)job->starts)[at]
                                                         : ((const int64_t *)job->starts)[at]);
        index /= job->frames;
    }
    return (real *)job->buffers[side->buffer] + offset + index * side->steps[0];
}

static void find_rows(const grt_fft_pass *pass, const grt_fft_side *side, const grt_fft_job *job,
                      int64_t first, real **rows) {
    const int64_t count = job->count * pass->counts[0] * pass->counts[1] - first;
    const int64_t inner = pass->counts[1];
    const int is_framed = side->buffer == GRT_FFT_INPUT && job->starts;
    /* Rows mostly lie a step apart, which saves the divisions. */
    const int64_t step = side->steps[inner > 1 ? 2 : 0];
    const int64_t evenly = is_framed             ? 1
                           : inner > 1           ? inner - first % inner
                           : pass->counts[0] > 1 ? 1
                                                 : V_LANES;
    rows[0] = block_at(pass, side, job, first);
    for (int l = 1; l < V_LANES; l++)
        rows[l] = l >= count   ? rows[0]
                  : l < evenly ? rows[0] + l * step
                               : block_at(pass, side, job, first + l);
}

/* Packs or unpacks bins k and length - k: on conjugates, each of the two undoes the other. */
V_INLINE void repack(vcomplex *low, vcomplex *high, vcomplex turn) {
    const vcomplex sum = plus(*low, conjugate(*high)),
                   turned = times(minus(*low, conjugate(*high)), turn);
    *high = plus_scaled((vcomplex){-turned.re, turned.im}, conjugate(sum), 0.5);
    *low = plus_scaled(turned, sum, 0.5);
}

static void unpack(vcomplex *z, int64_t length, grt_factors turns) {
    z[length] = z[0];
    for (int64_t k = 0; 2 * k <= length; k++) repack(z + k, z + length - k, one_factor(turns, k));
}

/* Unpacks, and leaves magnitudes in the real parts. Returns 0 if they needed more care. */
static int unpack_magnitudes(vcomplex *z, int64_t length, grt_factors turns) {
    vreal total = v_zero(), least = v_set(1);
    z[length] = z[0];
    for (int64_t k = 0; 2 * k <= length; k++) {
        vcomplex low = {z[k].re, z[k].im}, high = {z[length - k].re, z[length - k].im};
        repack(&low, &high, one_factor(turns, k));
        least = v_follow_least(v_follow_least(least, low.re, low.im), high.re, high.im);
        const vreal first = v_plain_hypot(low.re, low.im), second = v_plain_hypot(high.re, high.im);
        z[length - k].re = second, z[k].re = first, total += first + second;
    }
    return v_were_plain(least, total);
}

/* A filterbank's zeros are skipped, unless they would make NaN of a bin that is not finite. */
static void apply_bank(const grt_filterbank *bank, const vcomplex *bins, int is_dense,
                       vreal *sums) {
    const real *weights = bank->weights;
    for (int64_t c = 0; c < bank->columns; c++, weights += bank->bins) {
        const int64_t stop = is_dense ? bank->bins : bank->ends[2 * c + 1];
        vreal sum = v_zero();
        for (int64_t k = is_dense ? 0 : bank->ends[2 * c]; k < stop; k++)
            sum = v_fma(bins[k].re, v_set(weights[k]), sum);
        sums[c] = sum;
    }
}

static void load_and_transform(const grt_fft_pass *pass, real *const *rows, vcomplex *z,
                               vcomplex *spare) {
    const int64_t length = pass->fft.length;
    const int32_t *order = pass->fft.order;
    const grt_factors turns = pass->turns;
    load_rows(&pass->source, rows, order, pass->fft.size + 1, z);
    if (pass->packing == GRT_FFT_HALVE_FIRST) z[0] = (vcomplex){z[0].re / 2, v_zero()};
    if (pass->packing == GRT_FFT_PACK) {
        z[0].im = z[order[length]].im = v_zero();
        for (int64_t k = 0; 2 * k <= length; k++)
            repack(z + order[k], z + order[length - k], one_factor(turns, k));
    }
    transform(&pass->fft, z, spare);
}

static void transform_rows(const grt_fft_pass *pass, const grt_fft_job *job, int64_t group,
                           vcomplex *z, vcomplex *spare) {
    const int form = pass->target.form, is_packed = pass->packing == GRT_FFT_UNPACK;
    const int is_hasty = is_packed && form == GRT_FFT_MAGNITUDE;
    int64_t count = pass->target.limit, step = form == GRT_FFT_COMPLEX ? 1 : 2;
    vreal total = v_zero();
    real *rows[V_LANES];
    find_rows(pass, &pass->source, job, group * V_LANES, rows);
    load_and_transform(pass, rows, z, spare);
    if (!is_hasty || !unpack_magnitudes(z, pass->fft.length, pass->turns)) {
        if (is_hasty) load_and_transform(pass, rows, z, spare);
        if (is_packed) unpack(z, pass->fft.length, pass->turns);
        for (int64_t k = 0; step == 2 && k < count; k++) total += z[k].re = real_form(form, z[k]);
    }
    if (pass->bank) {
        apply_bank(pass->bank, z, v_any(total - total != 0), (vreal *)spare);
        z = spare, count = pass->bank->columns, step = 1;
    }
    find_rows(pass, &pass->target, job, group * V_LANES, rows);
    store_rows(rows, count, (vreal *)z, step, scales_of(&pass->target));
}

static void transform_columns(const grt_fft_pass *pass, const real *source, real *target,
                              int64_t column, vcomplex *z, vcomplex *spare) {
    const int64_t length = pass->fft.length, count = least(V_LANES, pass->columns - column);
    load_columns(&pass->source, source, column, count, &pass->fft, z);
    if (pass->packing == GRT_FFT_HALVE_FIRST && !column) z[0].re[0] /= 2, z[0].im[0] = 0;
    transform(&pass->fft, z, spare);
    if (!pass->fine.re) return store_columns(&pass->target, target, column, count, length, z);
    const grt_factors coarse = pass->coarse, fine = pass->fine;
    for (int64_t k = 1, first = column / V_LANES * length; k < length; k++)
        z[k] = times(z[k], times(one_factor(coarse, first + k), next_factors(fine, k * V_LANES)));
    real *rows[V_LANES];
    for (int l = 0; l < V_LANES; l++)
        rows[l] = target + 2 * length * (column + (l < count ? l : 0));
    store_rows(rows, 2 * length, (vreal *)z, 1, v_set(1));
}

V_INLINE vcomplex reversed(vcomplex z, lane_int count) {
    const vint from = (count - 1 - v_lane_numbers()) & (V_LANES - 1);
    return (vcomplex){v_shuffle(z.re, z.re, from), v_shuffle(z.im, z.im, from)};
}

/* Packs or unpacks the bins of one signal from `k` up to `stop`, and their mirror images. */
OUT_OF_LINE void repack_run(const grt_fft_pass *pass, const real *source, real *target, int64_t k,
                            int64_t stop) {
    const grt_fft_side from = pass->source, to = pass->target;
    const vreal scales = scales_of(&to);
    for (; k < stop; k += V_LANES) {
        const int64_t count = least(V_LANES, stop - k), mirror = pass->fft.length - k - count + 1;
        vcomplex low = load_run(&from, source, k, count),
                 high = reversed(load_run(&from, source, mirror, count), count);
        if (!k && pass->packing == GRT_FFT_PACK) low.im[0] = high.im[0] = 0;
        else if (!k) high.re[0] = low.re[0], high.im[0] = low.im[0];
        repack(&low, &high, next_factors(pass->turns, k));
        store_run(&to, target, mirror, count, reversed(high, count), scales);
        store_run(&to, target, k, count, low, scales);
    }
}

static void run(const grt_fft_pass *pass, const grt_fft_job *job, int64_t start, int64_t stop) {
    vcomplex *z = (vcomplex *)job->scratch, *spare = z + grt_fft_room(pass, V_LANES);
    const int64_t width = pass->fft.size ? V_LANES : GRT_BINS_PER_GROUP,
                  across = parts_of(pass->columns, width);
    for (int64_t group = start; group < stop; group++) {
        if (grt_must_stop(job->watch, CYCLES_PER_ELEMENT * (pass->fft.size + width))) return;
        if (!across) {
            transform_rows(pass, job, group, z, spare);
            continue;
        }
        const real *source = block_at(pass, &pass->source, job, group / across);
        real *target = block_at(pass, &pass->target, job, group / across);
        const int64_t column = group % across * width;
        if (pass->fft.size) transform_columns(pass, source, target, column, z, spare);
        else repack_run(pass, source, target, column, least(column + width, pass->columns));
    }
}

const grt_fft_table GRT_AT_LEVEL(grt_fft_passes) = {V_LANES, run};
