/* Philox 4x32-10, a batch of blocks at a time so that each round is a vector loop. */
#include "philox_simd.h"

#include <string.h>

enum { BATCH = 64, ROUNDS = 10 };

static void uniform(float *out, int64_t count, grt_stream stream, uint64_t first_block) {
    uint32_t a[BATCH], b[BATCH], c[BATCH], d[BATCH];
    float samples[4 * BATCH];
    for (int64_t done = 0; done < count; done += 4 * BATCH, first_block += BATCH) {
        for (int i = 0; i < BATCH; i++) {
            uint64_t low = stream.low + first_block + i, high = stream.high + (low < stream.low);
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
#define FRACTION(word) ((float)(int32_t)((word) & 0x7fffff) * 0x1p-23f)
        for (int i = 0; i < BATCH; i++) {
            samples[4 * i] = FRACTION(a[i]), samples[4 * i + 1] = FRACTION(b[i]);
            samples[4 * i + 2] = FRACTION(c[i]), samples[4 * i + 3] = FRACTION(d[i]);
        }
        memcpy(out + done, samples, (count - done < 4 * BATCH ? count - done : 4 * BATCH) * sizeof(float));
    }
}

const grt_philox_table GRT_AT_LEVEL(grt_philox) = {uniform};
