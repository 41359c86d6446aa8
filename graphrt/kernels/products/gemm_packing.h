/* Copies of strided matrices, widened on the way: into rows, or into the panels that tiles read. */
#ifndef GRT_GEMM_PACKING_H
#define GRT_GEMM_PACKING_H

#include "gemm_passes.h"
#include "gemm_tiles.h"
#include "simd/exchange.h"

enum { LONGEST_BAND = 128 }; /* of depth that is packed at once */

static int64_t panel_for(int64_t columns) {
    const int64_t vectors = parts_of(columns, V_LANES);
    const int in_threes = V_HAS_FMA && vectors % USUAL_VECTORS && vectors % 3 == 0;
    return V_LANES * (in_threes ? 3 : USUAL_VECTORS);
}

/* to[i * to_stride + j] = from[j * from_stride + i], for up to a square of them. */
V_INLINE void transpose_square(int dtype, real *to, int64_t to_stride, const void *from,
                               int64_t from_stride, int64_t rows, int64_t columns) {
    vreal square[V_LANES];
    UNROLLED for (int j = 0; j < V_LANES; j++) {
        square[j] = v_load_as(dtype, from, rows);
        if (j + 1 < columns) from = grt_element(dtype, from, from_stride), KEEP(from);
    }
    v_transpose_square(square);
    UNROLLED for (int i = 0; i < V_LANES; i++)
        if (i < rows) v_store_up_to(to, square[i], columns), to += to_stride, KEEP(to);
}

/* Where they can, the last squares overlap those before them. */
V_INLINE void transpose(int dtype, real *to, int64_t to_stride, const void *from, int64_t from_stride,
                        int64_t rows, int64_t columns) {
    const int64_t height = least(rows, V_LANES), width = least(columns, V_LANES);
    for (int64_t j = 0; j < columns; j += V_LANES)
        for (int64_t i = 0; i < rows; i += V_LANES) {
            const int64_t row = least(i, rows - height), column = least(j, columns - width);
            real *corner = to + row * to_stride + column;
            const void *source = grt_element(dtype, from, column * from_stride + row);
            if (height == V_LANES && width == V_LANES)
                transpose_square(dtype, corner, to_stride, source, from_stride, V_LANES, V_LANES);
            else transpose_square(dtype, corner, to_stride, source, from_stride, height, width);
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

TILE_FUNCTION void gather(void *to, int64_t to_stride, const grt_matrix *from, int64_t rows,
                   int64_t columns) {
    const int64_t filled = least(rows, V_LANES) * least(columns, V_LANES); /* of a square */
    const int64_t fewest = is_narrow(from->dtype) ? V_LANES : V_LANES * V_LANES / 4;
    if (from->depth_stride != 1 || from->column_stride <= 1 || rows == 1 || filled <= fewest) {
        V_WITH_STORED(from->dtype, gather_rows(stored, to, to_stride, *from, rows, columns))
    } else {
        V_WITH_STORED(from->dtype,
                      transpose(stored, to, to_stride, from->data, from->column_stride, rows, columns))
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
    b.dtype = dtype, b.panel = 0;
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

static int pack_scaled(const grt_matrix *to, const grt_matrix *from, int64_t depth, int64_t columns) {
    real wide[GRT_SCALED_DEPTH * USUAL_PANEL], trial[GRT_SCALED_DEPTH * USUAL_PANEL];
    if (!is_scaled(to->dtype) || panel_for(columns) != USUAL_PANEL) return 0;
    for (int64_t k = 0; k < depth; k += GRT_SCALED_DEPTH)
        for (int64_t j = 0; j < columns; j += USUAL_PANEL) {
            const int64_t height = least(GRT_SCALED_DEPTH, depth - k), used = least(USUAL_PANEL, columns - j);
            const int64_t width = whole_vectors(used);
            pack_rows(V_DTYPE, wide, *from, k, j, height, used);
            if (!to->data) return scale_group((char *)trial, wide, height, width);
            char *group = (char *)to->data + j * to->column_stride + grt_scaled_bytes(k) * width;
            if (!scale_group(group, wide, height, width)) return 0;
        }
    return 1;
}

static int fits(int dtype, const void *values, int64_t count) {
    for (int64_t i = 0; i < count; i += V_LANES) {
        const vreal x = v_load_at(V_DTYPE, values, i, count - i);
        if (v_any((vint)v_round_as(dtype, x) != (vint)x)) return 0;
    }
    return 1;
}

#endif
