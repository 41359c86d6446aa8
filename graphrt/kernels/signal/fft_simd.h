/* Fourier transforms, as passes over memory that planning.pyx lays out.
 *
 * A pass takes a group of lines at a time, one in each lane, and transforms them in scratch memory.
 * Lines are rows, which are transposed as they are loaded, or neighbouring columns. A long signal
 * fills the lanes by itself, as a matrix whose columns and then rows are transformed.
 * Every transform is a forward one: an inverse conjugates what it reads and what it writes.
 */
#ifndef GRT_FFT_H
#define GRT_FFT_H

#include "core/watch.h"
#include "simd/level.h"

enum {
    GRT_LARGEST_RADIX = 61,
    GRT_BINS_PER_GROUP = 512, /* in a pass that only packs or unpacks */
};

/* Complex numbers in the computed dtype, with a vector of zeros after them. `re` is NULL for none. */
typedef struct {
    void *re, *im;
} grt_factors;

/* A transform of `length` elements. If that has a prime factor past the largest radix, it is done as
 * a convolution by two transforms of `size` (Bluestein's algorithm). Otherwise the two are equal. */
typedef struct {
    int64_t length, size;
    int stages;
    uint8_t radices[32];
    int32_t *order; /* where each element is loaded. A vector's worth past `size` stay in place */
    grt_factors roots, chirp, filter; /* the last is conjugated */
} grt_fft;

enum { GRT_FFT_INPUT, GRT_FFT_OUTPUT, GRT_FFT_FIRST_SPARE, GRT_FFT_SECOND_SPARE };
/* What memory holds of each element. The last two are only written. */
enum { GRT_FFT_COMPLEX, GRT_FFT_REAL, GRT_FFT_MAGNITUDE, GRT_FFT_POWER };

/* What a pass reads, or writes. */
typedef struct {
    int buffer, form;
    int64_t steps[3];    /* in reals, from block to block along the pass's `counts` */
    int64_t pitch;       /* in elements, from one to the next in a column; 0 for rows */
    int64_t limit;       /* the reals in a block. Zeros are read past it, and nothing is written */
    const void *window;  /* NULL, or a factor for each real that is read */
    grt_factors factors; /* for each element of a block of columns; conjugated for writing */
    int conjugates;      /* in memory */
    double scale;        /* of what is written */
} grt_fft_side;

/* A matrix of [columns, bins], whose row c is zero but from ends[2 * c] up to ends[2 * c + 1]. */
typedef struct {
    int64_t columns, bins;
    const void *weights;
    const int64_t *ends;
} grt_filterbank;

/* A real signal of even length is transformed as half as many complex numbers. Their spectrum is
 * unpacked into the signal's afterwards, or for an inverse packed from it before. One of odd length
 * is twice the real part of what half of its spectrum gives, once the first bin is halved. */
enum { GRT_FFT_PLAIN, GRT_FFT_UNPACK, GRT_FFT_PACK, GRT_FFT_HALVE_FIRST };

typedef struct {
    grt_fft fft;       /* with a `size` of 0, the pass only packs or unpacks `length` elements */
    int64_t counts[2]; /* a signal's blocks, along two axes. A block is a row, or has `columns` */
    int64_t columns;
    grt_fft_side source, target;
    int packing;
    grt_factors turns; /* for packing: -i/2 exp(-pi i k / length), up to k = length / 2 */
    /* With these, columns are written as rows. Element k of that in lane l of group g is first
     * multiplied by coarse[g, k] * fine[k, l]. */
    grt_factors coarse, fine;
    const grt_filterbank *bank; /* NULL, or what multiplies each row of reals that is written */
} grt_fft_pass;

/* Some signals of a batch. The spare buffers begin with signal `first`, and the others with 0. */
typedef struct {
    char *buffers[4];
    int64_t first, count;
    /* With `starts`, each step of the input holds `frames` signals. Frame f begins `unit` reals
     * times starts[f * starts_pitch] into it. */
    const void *starts;
    int64_t frames, unit, starts_pitch, starts_itemsize;
    char *scratch; /* `grt_fft_room` complex vectors, twice over */
    grt_watch *watch;
} grt_fft_job;

static inline int64_t grt_fft_room(const grt_fft_pass *pass, int lanes) {
    const int64_t columns = pass->bank ? pass->bank->columns : 0;
    return (columns > pass->fft.size ? columns : pass->fft.size) + lanes + 1;
}

typedef struct {
    int lanes;
    /* The groups from `start` up to `stop`. */
    void (*run)(const grt_fft_pass *pass, const grt_fft_job *job, int64_t start, int64_t stop);
} grt_fft_table;

GRT_DECLARE_TABLES(grt_fft_table, grt_fft_passes)

#endif
