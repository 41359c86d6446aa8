/* Philox 4x32-10, a batch of blocks at a time so that each round is a vector loop. */
#include "philox_simd.h"

#include "simd/stored.h"
#include "simd/vecmath.h"

enum { BATCH = GRT_PHILOX_WORDS / 4, ROUNDS = 10, SAMPLES = GRT_PHILOX_WORDS * 4 / V_REAL_BYTES };

static void words(uint32_t *out, grt_stream stream, uint64_t first) {
    uint32_t a[BATCH], b[BATCH], c[BATCH], d[BATCH];
    for (int i = 0; i < BATCH; i++) {
        uint64_t low = stream.low + first + i, high = stream.high + (low < stream.low);
        a[i] = (uint32_t)low, b[i] = low >> 32, c[i] = (uint32_t)high, d[i] = high >> 32;
    }
    uint32_t key_low = (uint32_t)stream.key, key_high = stream.key >> 32;
    for (int round = 0; round < ROUNDS; round++, key_low += 0x9E3779B9, key_high += 0xBB67AE85) {
        for (int i = 0; i < BATCH; i++) {
            uint64_t p = (uint64_t)a[i] * 0xD2511F53, q = (uint64_t)c[i] * 0xCD9E8D57;
            a[i] = (uint32_t)(q >> 32) ^ b[i] ^ key_low, b[i] = (uint32_t)q;
            c[i] = (uint32_t)(p >> 32) ^ d[i] ^ key_high, d[i] = (uint32_t)p;
        }
    }
    for (int i = 0; i < BATCH; i++)
        out[4 * i] = a[i], out[4 * i + 1] = b[i], out[4 * i + 2] = c[i], out[4 * i + 3] = d[i];
}

/* By Box and Muller, from each two uniform samples. */
V_INLINE void make_normal(real *samples) {
    real xs[SAMPLES / 2], ys[SAMPLES / 2];
    for (int i = 0; i < SAMPLES / 2; i++) xs[i] = samples[2 * i], ys[i] = 2 * M_PI * samples[2 * i + 1];
    for (int i = 0; i < SAMPLES / 2; i += V_LANES) {
        const vreal radius = v_sqrt(-2 * v_log(v_max(v_load(xs + i), v_set(1e-7))));
        const vreal angle = v_load(ys + i);
        v_store(xs + i, radius * v_sin(angle)), v_store(ys + i, radius * v_cos(angle));
    }
    for (int i = 0; i < SAMPLES / 2; i++) samples[2 * i] = xs[i], samples[2 * i + 1] = ys[i];
}

static void floats(int dtype, void *out, int64_t count, const uint32_t *words, int is_normal) {
    const int bits = is_normal || dtype == V_DTYPE ? V_FRACTION_BITS : dtype == GRT_FLOAT16 ? 10 : 7;
    real samples[SAMPLES];
    for (int i = 0; i < SAMPLES; i += V_LANES) {
        vuint word;
        memcpy(&word, words + i * (V_REAL_BYTES / 4), sizeof word);
        word = V_BY_DTYPE(word, word << 32 | word >> 32);
        const vuint fraction = word << (8 * V_REAL_BYTES - bits) >> (8 * V_REAL_BYTES - V_FRACTION_BITS);
        v_store(samples + i, (vreal)(fraction | (vuint)v_set(1)) - 1);
    }
    if (is_normal) make_normal(samples);
    narrow_row(dtype, out, samples, count);
}

static void weigh(void *logits, int64_t count, double top) {
    for (int64_t i = 0; i < count; i += V_LANES) {
        const vreal x = v_load_as(V_DTYPE, (real *)logits + i, count - i);
        const vreal weight = v_select(v_abs(x) < INFINITY, v_exp(x - (real)top), v_zero());
        v_store_as(V_DTYPE, (real *)logits + i, weight, count - i);
    }
}

const grt_philox_table GRT_AT_LEVEL(grt_philox) = {words, floats, weigh};
