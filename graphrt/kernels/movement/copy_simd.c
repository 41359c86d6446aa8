/* The strided copy. Its last two axes form a plane, which is filled, transposed or moved. */
#include "copy_simd.h"

#include "pixels.h"
#include "simd/quads.h"

enum {
    TILE = 16,        /* the side of a transposed tile: one cache line of floats */
    NARROW = 4,       /* fewer rows or columns than this are not tiled */
    LONG_UNIT = 1024, /* from here on the C library's memcpy is faster */
    CHUNK = 4 * V_LANES
};

typedef char chunk __attribute__((vector_size(CHUNK), aligned(1), may_alias));

/* Runs `statement` with `size` the constant that equals `unit`, if `unit` is a small item size. */
#define CASE_OF_SIZE(n, statement) \
    case n: {                      \
        const int64_t size = n;    \
        statement;                 \
        return;                    \
    }
#define RETURN_IF_ITEM_SIZE(unit, statement) \
    switch (unit) {                          \
        CASE_OF_SIZE(1, statement)           \
        CASE_OF_SIZE(2, statement)           \
        CASE_OF_SIZE(4, statement)           \
        CASE_OF_SIZE(8, statement)           \
    }

/* Runs `statement` with `piece` a constant that suits `move_unit` for this `unit`. */
#define WITH_PIECE_(n, statement) \
    {                             \
        const int64_t piece = n;  \
        statement;                \
    }
#define WITH_PIECE(unit, statement)                              \
    if (unit >= LONG_UNIT) WITH_PIECE_(LONG_UNIT, statement)     \
    else if (unit >= CHUNK) WITH_PIECE_(CHUNK, statement)        \
    else if (unit >= 32) WITH_PIECE_(32, statement)              \
    else if (unit >= 16) WITH_PIECE_(16, statement)              \
    else if (unit >= 8) WITH_PIECE_(8, statement)                \
    else if (unit >= 4) WITH_PIECE_(4, statement)                \
    else WITH_PIECE_(2, statement)

static inline int64_t smaller(int64_t a, int64_t b) { return a < b ? a : b; }

/* Moves `unit` bytes in pieces of a constant size, the last of which may overlap another. */
V_INLINE void move_unit(const char *source, char *target, int64_t unit, int64_t piece) {
    if (piece == LONG_UNIT) {
        memcpy(target, source, unit);
    } else if (piece == CHUNK) {
        for (int64_t i = 0; i + CHUNK < unit; i += CHUNK)
            *(chunk *)(target + i) = *(const chunk *)(source + i);
        *(chunk *)(target + unit - CHUNK) = *(const chunk *)(source + unit - CHUNK);
    } else {
        memcpy(target, source, piece);
        if (unit > piece) memcpy(target + unit - piece, source + unit - piece, piece);
    }
}

V_INLINE void move_plane(const char *source, char *target, grt_axis rows, grt_axis columns,
                         int64_t unit, int64_t piece) {
    for (int64_t r = 0; r < rows.count; r++) {
        const char *from = source + r * rows.source_step;
        char *to = target + r * rows.target_step;
#pragma GCC unroll 4
        for (int64_t c = 0; c < columns.count; c++)
            move_unit(from + c * columns.source_step, to + c * columns.target_step, unit, piece);
    }
}

/* Each row of the target is contiguous, and is read with a constant `step`. */
V_INLINE void move_rows(const char *restrict source, char *restrict target, grt_axis rows,
                        int64_t count, int64_t step, int64_t size) {
    for (int64_t r = 0; r < rows.count; r++)
        for (int64_t c = 0; c < count; c++)
            memcpy(target + r * rows.target_step + c * size,
                   source + r * rows.source_step + c * step, size);
}

/* A short inner loop is mostly overhead, so blocks of rows are walked column by column. */
V_INLINE void move_columns(const char *source, char *target, grt_axis rows, grt_axis columns,
                           int64_t size) {
    for (int64_t r = 0; r < rows.count; r += 4 * TILE) {
        grt_axis block = {smaller(4 * TILE, rows.count - r), rows.source_step, rows.target_step};
        move_plane(source + r * rows.source_step, target + r * rows.target_step, columns, block,
                   size, size);
    }
}

typedef int32_t quad __attribute__((vector_size(16)));
#if defined(__clang__)
#define PICK(a, b, ...) __builtin_shufflevector(a, b, __VA_ARGS__)
#else
#define PICK(a, b, ...) __builtin_shuffle(a, b, (quad){__VA_ARGS__})
#endif

V_INLINE void transpose_4x4(const char *source, char *target, int64_t source_step,
                            int64_t target_step) {
    quad in[4];
    for (int i = 0; i < 4; i++) memcpy(&in[i], source + i * source_step, sizeof(quad));
    quad a = PICK(in[0], in[1], 0, 4, 1, 5), b = PICK(in[2], in[3], 0, 4, 1, 5);
    quad c = PICK(in[0], in[1], 2, 6, 3, 7), d = PICK(in[2], in[3], 2, 6, 3, 7);
    quad out[4] = {PICK(a, b, 0, 1, 4, 5), PICK(a, b, 2, 3, 6, 7), PICK(c, d, 0, 1, 4, 5),
                   PICK(c, d, 2, 3, 6, 7)};
    for (int i = 0; i < 4; i++) memcpy(target + i * target_step, &out[i], sizeof(quad));
}

/* The plane has at least 4 rows and 4 columns; squares at its far edges overlap earlier ones. */
V_INLINE void transpose_tiles(const char *source, char *target, grt_axis rows, grt_axis columns,
                              int64_t size) {
    for (int64_t top = 0; top < rows.count; top += TILE) {
        int64_t bottom = smaller(top + TILE, rows.count);
        for (int64_t left = 0; left < columns.count; left += TILE) {
            int64_t right = smaller(left + TILE, columns.count);
            for (int64_t row = top; row < bottom; row += 4) {
                int64_t r = smaller(row, rows.count - 4);
                for (int64_t column = left; column < right; column += 4) {
                    int64_t c = smaller(column, columns.count - 4);
                    const char *from = source + r * size + c * columns.source_step;
                    char *to = target + r * rows.target_step + c * size;
                    if (size == 4)
                        transpose_4x4(from, to, columns.source_step, rows.target_step);
                    else
                        move_plane(from, to, (grt_axis){4, size, rows.target_step},
                                   (grt_axis){4, columns.source_step, size}, size, size);
                }
            }
        }
    }
}

/* The plane has at least a quad of rows and a vector of columns. A tile reads and writes whole
 * cache lines, and those at the far edges overlap earlier ones. */
V_INLINE void transpose_vectors(const char *source, char *target, grt_axis rows, grt_axis columns,
                                int size) {
    const int height = 16 / size, width = V_BYTES / size, side = 64 / size;
    for (int64_t top = 0; top < rows.count; top += side) {
        const int64_t bottom = smaller(top + side, rows.count);
        for (int64_t left = 0; left < columns.count; left += side) {
            const int64_t right = smaller(left + side, columns.count);
            for (int64_t row = top; row < bottom; row += height) {
                const int64_t r = smaller(row, rows.count - height);
                for (int64_t column = left; column < right; column += width) {
                    const int64_t c = smaller(column, columns.count - width);
                    const char *at[V_BYTES], *from = source + r * size + c * columns.source_step;
                    vuint turned[16];
#pragma GCC unroll 64
                    for (int i = 0; i < width; i++) at[i] = from + i * columns.source_step;
                    v_load_columns(turned, at, size);
#pragma GCC unroll 16
                    for (int i = 0; i < height; i++)
                        memcpy(target + (r + i) * rows.target_step + c * size, &turned[i], V_BYTES);
                }
            }
        }
    }
}

V_INLINE void transpose_plane(const char *source, char *target, grt_axis rows, grt_axis columns,
                              int64_t size) {
    int64_t from = columns.source_step, to = rows.target_step;
    if (to == columns.count * size) {
        if (columns.count == 2) return interleave(source, target, rows.count, from, 2, size);
        if (columns.count == 3) return interleave(source, target, rows.count, from, 3, size);
        if (columns.count == 4) return interleave(source, target, rows.count, from, 4, size);
    }
    if (from == rows.count * size) {
        if (rows.count == 2) return deinterleave(source, target, columns.count, to, 2, size);
        if (rows.count == 3) return deinterleave(source, target, columns.count, to, 3, size);
        if (rows.count == 4) return deinterleave(source, target, columns.count, to, 4, size);
    }
    if (rows.count * size >= 16 && columns.count * size >= V_BYTES)
        return transpose_vectors(source, target, rows, columns, size);
    if (columns.count < NARROW) return move_columns(source, target, rows, columns, size);
    if (rows.count < NARROW) return move_plane(source, target, rows, columns, size, size);
    transpose_tiles(source, target, rows, columns, size);
}

V_INLINE void copy_items(const char *source, char *target, grt_axis rows, grt_axis columns,
                         int64_t size) {
    if (columns.target_step == size) {
        if (rows.source_step == size && columns.source_step != 0)
            return transpose_plane(source, target, rows, columns, size);
        if (columns.count == 3 && columns.source_step == -size && rows.source_step == 3 * size &&
            rows.target_step == 3 * size)
            return flip_channels(source, target, rows.count, size);
        if (columns.count >= 8 && columns.source_step == 0)
            return move_rows(source, target, rows, columns.count, 0, size);
        if (columns.count >= 8 && columns.source_step == -size)
            return move_rows(source, target, rows, columns.count, -size, size);
        if (columns.count >= 8 && columns.source_step == 2 * size)
            return move_rows(source, target, rows, columns.count, 2 * size, size);
    }
    if (columns.count < 8 && rows.count > columns.count)
        return move_columns(source, target, rows, columns, size);
    move_plane(source, target, rows, columns, size, size);
}

static void copy_plane(const char *source, char *target, grt_axis rows, grt_axis columns,
                       int64_t unit) {
    RETURN_IF_ITEM_SIZE(unit, copy_items(source, target, rows, columns, size))
    WITH_PIECE(unit, move_plane(source, target, rows, columns, unit, piece))
}

/* Narrows `axis` to a share of its runs of `grain`. If it has fewer runs than there are parts,
 * the parts that fall on one run are left in `part` and `parts`, to share a later axis. */
static void take_share(grt_axis *axis, int64_t grain, int64_t *part, int64_t *parts,
                       const char **source, char **target) {
    if (*parts == 1) return;
    int64_t runs = (axis->count + grain - 1) / grain, start = *part * runs / *parts, stop;
    if (runs >= *parts) {
        stop = (*part + 1) * runs / *parts;
        *part = 0, *parts = 1;
    } else {
        stop = start + 1;
        int64_t first = (start * *parts + runs - 1) / runs;
        *part -= first, *parts = (stop * *parts + runs - 1) / runs - first;
    }
    *source += start * grain * axis->source_step;
    *target += start * grain * axis->target_step;
    axis->count = smaller(stop * grain, axis->count) - start * grain;
}

/* If the source is contiguous along an outer axis, that becomes the rows. Says whether it is. */
static int choose_rows(grt_axis *axes, int rank, int64_t unit) {
    if (axes[rank - 1].source_step == 0 || unit >= 64) return 0;
    for (int i = 0; i < rank - 1; i++) {
        if (axes[i].source_step != unit) continue;
        grt_axis rows = axes[i];
        for (; i < rank - 2; i++) axes[i] = axes[i + 1];
        axes[rank - 2] = rows;
        return 1;
    }
    return 0;
}

static void copy_outer_axes(const char *source, char *target, const grt_axis *axes, int rank,
                            int64_t unit) {
    if (rank == 2) return copy_plane(source, target, axes[0], axes[1], unit);
    for (int64_t i = 0; i < axes->count; i++)
        copy_outer_axes(source + i * axes->source_step, target + i * axes->target_step, axes + 1,
                        rank - 1, unit);
}

static void copy(const grt_copy *whole, const char *source, char *target, int64_t part,
                 int64_t parts) {
    grt_axis axes[GRT_COPY_AXES], bytes = {whole->unit, 1, 1};
    int rank = 0;
    while (rank + whole->rank < 2) axes[rank++] = (grt_axis){1, 0, 0};
    for (int i = 0; i < whole->rank; i++) axes[rank++] = whole->axes[i];
    int64_t grain = choose_rows(axes, rank, whole->unit) ? 64 / smaller(whole->unit, 4) : 1;
    for (int i = 0; i < rank; i++)
        take_share(&axes[i], i < rank - 2 ? 1 : grain, &part, &parts, &source, &target);
    take_share(&bytes, 64, &part, &parts, &source, &target);
    if (part == 0) copy_outer_axes(source, target, axes, rank, bytes.count);
}

V_INLINE void gather_units(const char *source, char *target, int64_t unit, const int64_t *offsets,
                           int64_t count, grt_axis rows, int64_t piece) {
    for (int64_t r = 0; r < rows.count; r++)
        for (int64_t i = 0; i < count; i++)
            move_unit(source + r * rows.source_step + offsets[i],
                      target + r * rows.target_step + i * unit, unit, piece);
}

static void gather(const char *source, char *target, int64_t unit, const int64_t *offsets,
                   int64_t count, grt_axis rows) {
    RETURN_IF_ITEM_SIZE(unit, gather_units(source, target, size, offsets, count, rows, size))
    WITH_PIECE(unit, gather_units(source, target, unit, offsets, count, rows, piece))
}

const grt_copy_table GRT_AT_LEVEL(grt_copying) = {copy, gather};
