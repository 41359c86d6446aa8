/* Batches of products so small that packing, or any other preparation, would take the most time.
 * These tiles read both operands where they lie, at any stride. Nothing is narrow here. */
#ifndef GRT_GEMM_BATCHES_H
#define GRT_GEMM_BATCHES_H

#include "gemm_epilogues.h"
#include "gemm_packing.h"

enum {
    TALLEST_IN_PLACE = 6,
    GROUP_ELEMENTS = 16 * 1024 / sizeof(real), /* of the matrices that are taken together */
    GROUP_ROWS = 96,
};

/* The same columns of `count` products. Each function moves `row` on. */
typedef struct {
    const grt_product_batch *batch;
    const real *a, *b;
    int64_t b_batch, b_stride, b_last; /* the last is where a row's last vector starts */
    int64_t count, offset, row, column, columns;
} group;

V_INLINE void run_in_place(int height, int vectors, const group *g, const real *a, const real *b,
                           int64_t offset, int64_t lanes) {
    const grt_product_batch *p = g->batch;
    const grt_epilogue *e = p->epilogue;
    const int64_t columns = g->columns, a_row = p->a_row, b_last = g->b_last;
    tile_sums sums;
    EACH_VECTOR {
        const int64_t column = g->column + vector_start(j, vectors, columns);
        const vreal bias = e->bias ? v_load_at(V_DTYPE, e->bias, column, lanes) : v_zero();
        EACH_ROW sums[i][j] = bias;
    }
    for (int64_t count = p->depth; count; count--, a += p->a_depth, b += g->b_stride) {
        vreal row[MOST_VECTORS];
        EACH_VECTOR row[j] = v_load_up_to(b + (j && j == vectors - 1 ? b_last : j * V_LANES), lanes);
        EACH_SUM sums[i][j] = v_accumulate(sums[i][j], v_set(a[i * a_row]), row[j]);
        KEEP(a), KEEP(b), KEEP(count);
    }
    FORGET_MEMORY();
    const strip s = {.c = p->c, .offset = offset, .c_stride = p->c_row, .columns = columns,
                     .before = e->before, .low = e->low, .high = e->high};
    store_tile(height, vectors, sums, &s, lanes);
}

V_INLINE void tiles_in_place(int height, int vectors, group *g, int64_t count) {
    const grt_product_batch *p = g->batch;
    const int64_t stop = g->row + count * height;
    for (int64_t m = 0; m < g->count; m++)
        for (int64_t row = g->row; row < stop; row += height) {
            const real *a = g->a + m * p->a_batch + row * p->a_row, *b = g->b + m * g->b_batch;
            const int64_t offset = g->offset + m * p->c_batch + row * p->c_row + g->column;
            if (vectors == 1 && g->columns < V_LANES)
                run_in_place(height, 1, g, a, b, offset, g->columns & (V_LANES - 1));
            else run_in_place(height, vectors, g, a, b, offset, V_LANES);
        }
    g->row = stop;
}

#if V_REGISTERS >= 32
#define EACH_SHAPE_IN_PLACE(X) UP_TO_6(X, 1) UP_TO_6(X, 2) UP_TO_6(X, 3) UP_TO_6(X, 4)
#else
#define EACH_SHAPE_IN_PLACE(X) UP_TO_6(X, 1) UP_TO_6(X, 2) UP_TO_4(X, 3)
#endif
#define DEFINE_IN_PLACE(height, vectors)                                        \
    TILE_FUNCTION void in_place_##height##x##vectors(group *g, int64_t count) { \
        tiles_in_place(height, vectors, g, count);                              \
    }
#define LIST_IN_PLACE(height, vectors) [vectors][height] = in_place_##height##x##vectors,

EACH_SHAPE_IN_PLACE(DEFINE_IN_PLACE)

/* `rows` rows from `first` on, by each panel of `b`. */
V_INLINE void run_group(group *g, const grt_matrix *b, int64_t first, int64_t rows) {
    static void (*const tiles[MOST_VECTORS + 1][TALLEST_IN_PLACE + 1])(group *, int64_t) = {
        EACH_SHAPE_IN_PLACE(LIST_IN_PLACE)};
    const int64_t columns = g->batch->columns, panel = b->panel ? b->panel : panel_for(columns);
    for (g->column = 0; g->column < columns; g->column += panel) {
        g->columns = least(panel, columns - g->column), g->row = first;
        const int64_t vectors = parts_of(g->columns, V_LANES);
        const int64_t most = least(tallest[vectors], TALLEST_IN_PLACE);
        g->b = (const real *)b->data + g->column * b->column_stride;
        g->b_stride = b->panel ? vectors * V_LANES : b->depth_stride;
        g->b_last = (b->panel ? vectors * V_LANES : g->columns) - V_LANES;
        if (rows <= most) {
            tiles[vectors][rows](g, 1);
            continue;
        }
        const int64_t count = parts_of(rows, most), height = rows / count, taller = rows % count;
        if (taller) tiles[vectors][height + 1](g, taller);
        tiles[vectors][height](g, count - taller);
    }
}

static void multiply_batch(const grt_product_batch *p) {
    const int turns = !p->b.panel && p->b.column_stride != 1;
    const int64_t width = whole_vectors(p->columns), b_size = p->depth * width;
    const int64_t size = b_size + p->rows * (p->depth + p->columns);
    const int64_t most = p->count > 1 ? 1 + GROUP_ELEMENTS / size : 1;
    for (int64_t first = 0; first < p->count; first += most) {
        group g = {.batch = p, .a = (const real *)p->a + first * p->a_batch, .b_batch = p->b_batch};
        g.count = least(most, p->count - first), g.offset = first * p->c_batch;
        grt_matrix b = p->b;
        b.data = (const real *)b.data + first * p->b_batch;
        if (turns) {
            for (int64_t m = 0; m < g.count; m++, b.data = (const real *)b.data + p->b_batch)
                gather((real *)p->scratch + m * b_size, width, &b, p->depth, p->columns);
            b = (grt_matrix){p->scratch, V_DTYPE, 0, {width}, 1}, g.b_batch = b_size;
        }
        for (int64_t row = 0; row < p->rows; row += GROUP_ROWS) {
            const int64_t rows = least(GROUP_ROWS, p->rows - row);
            if (p->watch && grt_must_stop(p->watch, g.count * rows * (b_size + width) / V_LANES)) return;
            run_group(&g, &b, row, rows);
            for (int64_t m = 0; m < g.count && grt_has_late_steps(p->epilogue); m++) {
                const int64_t offset = g.offset + m * p->c_batch + row * p->c_row;
                const grt_epilogue late = grt_epilogue_at(p->epilogue, offset, 0);
                apply_late_steps(&late, (real *)p->c + offset, p->c_row, rows, p->columns);
            }
        }
    }
}

#endif
