/* Copies of strided matrices, widened on the way: into rows, or into the panels that tiles read. */
#ifndef GRT_GEMM_PACKING_H
#define GRT_GEMM_PACKING_H

#include "gemm_simd.h"
#include "gemm_tiles.h"

enum { LONGEST_BAND = 128 }; /* of depth that is packed at once */

typedef real quad __attribute__((vector_size(4 * sizeof(real)), aligned(sizeof(real)), may_alias));

V_INLINE void transpose_quads(real *to, int64_t to_stride, const real *from, int64_t from_stride) {
    quad in[4];
    UNROLLED for (int j = 0; j < 4; j++) in[j] = *(const quad *)(from + j * from_stride);
    UNROLLED for (int i = 0; i < 4; i++)
        UNROLLED for (int j = 0; j < 4; j++) to[i * to_stride + j] = in[j][i];
}

/* to[i * to_stride + j] = from[j * from_stride + i], for `rows` values of i. */
static void transpose(real *to, int64_t to_stride, const real *from, int64_t from_stride,
                      int64_t rows, int64_t columns) {
    int64_t j = 0;
    for (; j + 4 <= columns; j += 4) {
        int64_t i = 0;
        for (; i + 4 <= rows; i += 4)
            transpose_quads(to + i * to_stride + j, to_stride, from + j * from_stride + i,
                            from_stride);
        for (; i < rows; i++)
            for (int64_t at = j; at < j + 4; at++)
                to[i * to_stride + at] = from[at * from_stride + i];
    }
    for (; j < columns; j++)
        for (int64_t i = 0; i < rows; i++) to[i * to_stride + j] = from[j * from_stride + i];
}

V_INLINE grt_matrix matrix_from(grt_matrix m, int64_t row, int64_t column) {
    m.data = grt_element(m.dtype, m.data, row * m.depth_stride + column * m.column_stride);
    return m;
}

/* A few columns at a time are widened along their length, and then turned. */
static void transpose_narrow(real *to, int64_t to_stride, const grt_matrix *from, int64_t rows,
                             int64_t columns) {
    real wide[16][LONGEST_BAND];
    for (int64_t j = 0; j < columns; j += 16)
        for (int64_t i = 0; i < rows; i += LONGEST_BAND) {
            const int64_t height = least(LONGEST_BAND, rows - i), width = least(16, columns - j);
            for (int64_t at = 0; at < width; at++)
                widen_row(wide[at], from->dtype, matrix_from(*from, i, j + at).data, height);
            transpose(to + i * to_stride + j, to_stride, wide[0], LONGEST_BAND, height, width);
        }
}

V_INLINE void gather_rows(int dtype, real *to, int64_t to_stride, grt_matrix from, int64_t rows,
                          int64_t columns) {
    /* Where each value is repeated, later rows overwrite what a whole vector puts in them. */
    const int repeats = from.column_stride == 0 && to_stride == columns && columns <= V_LANES;
    int64_t i = 0;
    for (; repeats && (rows - i) * columns >= V_LANES; i++, to += columns)
        v_store(to, v_set(load_one(dtype, from.data, i * from.depth_stride)));
    for (; i < rows; i++, to += to_stride) {
        const void *row = grt_element(dtype, from.data, i * from.depth_stride);
        if (from.column_stride == 1) v_convert_row(V_DTYPE, to, dtype, row, columns);
        else
            for (int64_t j = 0; j < columns; j++) to[j] = load_one(dtype, row, j * from.column_stride);
    }
}

static void gather(void *to, int64_t to_stride, const grt_matrix *from, int64_t rows,
                   int64_t columns) {
    if (from->depth_stride != 1 || from->column_stride <= 1 || rows == 1) {
        V_WITH_STORED(from->dtype, gather_rows(stored, to, to_stride, *from, rows, columns))
    } else if (is_narrow(from->dtype)) {
        transpose_narrow(to, to_stride, from, rows, columns);
    } else {
        transpose(to, to_stride, from->data, from->column_stride, rows, columns);
    }
}

/* Fill `depth` rows of one vector of a panel, of which `lanes` are used. */
V_INLINE void pack_vector(int dtype, real *to, int64_t width, grt_matrix b, int64_t depth,
                          int64_t lanes) {
    if (b.column_stride == 1) {
        for (int64_t k = 0; k < depth; k++)
            v_store(to + k * width, v_load_at(dtype, b.data, k * b.depth_stride, lanes));
        return;
    }
    if (lanes < V_LANES) memset(to, 0, depth * width * sizeof(real));
    const grt_matrix from = b;
    gather(to, width, &from, depth, lanes);
}

/* Fill `depth` rows of a panel from `b`, starting at its row `k` and its column `first`. */
V_INLINE void pack_rows(int dtype, real *to, grt_matrix b, int64_t k, int64_t first, int64_t depth,
                        int64_t columns) {
    const int vectors = parts_of(columns, V_LANES);
    b.dtype = dtype;
    for (int j = 0; j < vectors; j++)
        pack_vector(dtype, to + j * V_LANES, vectors * V_LANES,
                    matrix_from(b, k, first + vector_start(j, vectors, columns)), depth,
                    least(columns, V_LANES));
}

static void pack(const grt_matrix *to, const grt_matrix *from, int64_t depth, int64_t columns) {
    const int64_t band = from->column_stride == 1 ? 8 : LONGEST_BAND; /* in the source's order */
    real wide[LONGEST_BAND * MOST_VECTORS * V_LANES];
    for (int64_t k = 0; k < depth; k += band)
        for (int64_t j = 0; j < columns; j += to->panel) {
            const int64_t height = least(band, depth - k), width = least(to->panel, columns - j);
            void *rows = grt_element(to->dtype, to->data, j * depth + k * whole_vectors(width));
            real *filled = is_narrow(to->dtype) ? wide : rows;
            V_WITH_STORED(from->dtype, pack_rows(stored, filled, *from, k, j, height, width))
            if (is_narrow(to->dtype)) narrow_row(to->dtype, rows, wide, height * whole_vectors(width));
        }
}

#endif
