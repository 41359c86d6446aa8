/* Packing, and the loops that take a block of a product through the tiles. See gemm_simd.h. */
#include "gemm_simd.h"

#include "gemm_dots.h"
#include "gemm_streams.h"
#include "gemm_tiles.h"
#include "simd/vecmath.h"

enum {
    PACKED_DEPTH = 1024, /* the most depth in one pass, so that a panel stays in the L2 cache */
    PACKING_DEPTH = 256, /* the same for panels that are packed on the way */
    PACKING_COLUMNS = GRT_PACKING_FLOATS / PACKING_DEPTH,
    LONGEST_STREAM = 1 << 14, /* of depth: one running sum over more would round too much */
    FEW = 4, /* up to so many rows or columns do not repay packing */
};

static int64_t panel_for(int64_t columns) {
    const int64_t vectors = parts_of(columns, V_LANES);
    const int in_threes = V_HAS_FMA && vectors % USUAL_VECTORS && vectors % 3 == 0;
    return V_LANES * (in_threes ? 3 : USUAL_VECTORS);
}

typedef float quad __attribute__((vector_size(16), aligned(4), may_alias));

V_INLINE void transpose_quads(float *to, int64_t to_stride, const float *from,
                              int64_t from_stride) {
    quad in[4];
    UNROLLED for (int j = 0; j < 4; j++) in[j] = *(const quad *)(from + j * from_stride);
    UNROLLED for (int i = 0; i < 4; i++)
        UNROLLED for (int j = 0; j < 4; j++) to[i * to_stride + j] = in[j][i];
}

static void transpose(float *to, int64_t to_stride, const float *from, int64_t from_stride,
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

/* Fill `depth` rows of one vector of a panel, of which `lanes` are used. */
V_INLINE void pack_vector(float *to, int64_t width, const float *from, const grt_matrix *b,
                          int64_t depth, int64_t lanes) {
    const int64_t stride = b->depth_stride;
    if (b->column_stride == 1) {
        for (int64_t k = 0; k < depth; k++)
            v_store(to + k * width, v_load_up_to(from + k * stride, lanes));
        return;
    }
    if (lanes < V_LANES) memset(to, 0, depth * width * sizeof(float));
    if (stride == 1) {
        transpose(to, width, from, b->column_stride, depth, lanes);
        return;
    }
    for (int64_t k = 0; k < depth; k++)
        for (int64_t j = 0; j < lanes; j++)
            to[k * width + j] = from[k * stride + j * b->column_stride];
}

static void pack_rows(float *to, const float *from, const grt_matrix *b, int64_t depth,
                      int64_t columns) {
    const int vectors = parts_of(columns, V_LANES);
    for (int j = 0; j < vectors; j++)
        pack_vector(to + j * V_LANES, vectors * V_LANES,
                    from + vector_start(j, vectors, columns) * b->column_stride,
                    b, depth, least(columns, V_LANES));
}

static void pack(float *to, int64_t panel, const grt_matrix *from, int64_t depth, int64_t columns) {
    const int64_t band = from->column_stride == 1 ? 8 : 128; /* follows the source's memory order */
    for (int64_t k = 0; k < depth; k += band)
        for (int64_t j = 0; j < columns; j += panel) {
            const int64_t width = least(panel, columns - j);
            pack_rows(to + j * depth + k * whole_vectors(width),
                      from->data + k * from->depth_stride + j * from->column_stride, from,
                      least(band, depth - k), width);
        }
}

V_INLINE vfloat v_epilogue_late(vfloat x, const grt_epilogue *epilogue, int64_t offset, int64_t column,
                              int64_t count) {
    if (epilogue->slopes) x = v_slope(x, v_load_up_to(epilogue->slopes + column, count));
    switch (epilogue->activation) {
    case GRT_SIGMOID: x = v_sigmoid(x); break;
    case GRT_TANH: x = v_tanh(x); break;
    case GRT_SWISH: x = v_swish(x); break;
    case GRT_GELU: x = v_gelu(x); break;
    case GRT_GELU_TANH: x = v_gelu_tanh(x); break;
    }
    if (epilogue->after) x += v_load_up_to(epilogue->after + offset, count);
    return x;
}

typedef vfloat epilogue_steps(vfloat, const grt_epilogue *, int64_t, int64_t, int64_t);

V_INLINE void apply_to_block(epilogue_steps steps, const grt_epilogue *given, float *c, int64_t stride,
                           int64_t rows, int64_t columns) {
    const grt_epilogue epilogue = *given;
    if (stride == columns && !epilogue.bias && !epilogue.slopes) columns *= rows, rows = 1;
    const int64_t rest = columns % V_LANES, whole = columns - rest;
    for (int64_t start = 0; rows--; start += stride) {
        for (int64_t j = 0; j < whole; j += V_LANES)
            v_store(c + start + j, steps(v_load(c + start + j), &epilogue, start + j, j, V_LANES));
        float *end = c + start + whole;
        if (rest)
            v_store_first(end, steps(v_load_first(end, rest), &epilogue, end - c, whole, rest), rest);
    }
}

static void apply_late_steps(const grt_epilogue *epilogue, float *c, int64_t stride, int64_t rows,
                        int64_t columns) {
    if (grt_has_late_steps(epilogue)) apply_to_block(v_epilogue_late, epilogue, c, stride, rows, columns);
}

static void apply_epilogue(const grt_epilogue *epilogue, float *c, int64_t stride, int64_t rows,
                       int64_t columns) {
    if (epilogue->bias || epilogue->before || epilogue->low > -INFINITY || epilogue->high < INFINITY)
        apply_to_block(v_epilogue_early, epilogue, c, stride, rows, columns);
    apply_late_steps(epilogue, c, stride, rows, columns);
}

/* Set what the strips of a pass have in common. Passes after the first add to what is in `c`. */
V_INLINE void begin_pass(strip *s, const grt_product *p, pass at) {
    const int64_t start = pass_start(p, at);
    const int is_last = start + at.runs * at.length == p->runs * p->run_length;
    s->a_stride = p->rows, s->a_offset = p->a_offset + at.offset;
    s->runs = at.runs, s->run_length = at.length, s->all_rows = p->all_rows;
    s->c = p->c, s->c_stride = p->c_stride, s->columns = 0;
    s->epilogue = p->epilogue;
    if (start) s->epilogue.before = p->c, s->epilogue.bias = NULL;
    if (!is_last) s->epilogue.low = -INFINITY, s->epilogue.high = INFINITY;
    if (!is_last || s->epilogue.activation) s->epilogue.slopes = s->epilogue.after = NULL;
}

/* Move to the top of the panel at `column`. Returns whether its width is a new one. */
V_INLINE int begin_strip(strip *s, tiling *t, const grt_product *p, pass at, int64_t column,
                         int64_t panel) {
    const int64_t columns = least(panel, p->columns - column), is_new = columns != s->columns;
    if (is_new) *t = tiling_of(p->rows, columns);
    s->a = p->a + at.run * p->rows;
    s->offset = s->column = column, s->columns = columns;
    return is_new;
}

/* Each strip fetches the next one's panel, spread evenly over its own steps. */
static void pass_packed(const grt_product *p, pass at) {
    const int64_t depth = p->runs * p->run_length, panel = p->b.panel;
    const int64_t start = pass_start(p, at), count = at.runs * at.length;
    const float *following =
        start + count < depth ? p->b.data + (start + count) * panel : p->next_b;
    strip s;
    tiling t = {0};
    /* A recurrent layer reads the same weights on every iteration. Taking the panels in the other order
     * each time starts with those that are still in the nearest cache. */
    static _Thread_local int was_backwards;
    const int is_backwards = p->rows == 1 && count == depth && (was_backwards ^= 1);
    const int64_t last = (parts_of(p->columns, panel) - 1) * panel;
    begin_pass(&s, p, at);
    for (int64_t done = 0; done <= last; done += panel) {
        const int64_t column = is_backwards ? last - done : done;
        if (must_stop(p, p->rows, panel, count)) return;
        if (begin_strip(&s, &t, p, at, column, panel))
            s.ahead_step = least(parts_of(STEPS * panel * sizeof(float), t.count), 2 * CACHE_LINE);
        s.b = p->b.data + column * depth + start * t.vectors * V_LANES;
        const float *next = column + panel < p->columns ? s.b + panel * depth : following;
        s.ahead = (const char *)(next ? next : s.b);
        run_strip(&s, &t);
    }
}

static void pass_unpacked(const grt_product *p, pass at) {
    const int64_t depth = at.runs * at.length, panel = panel_for(p->all_columns);
    grt_matrix b = p->b;
    strip s;
    tiling t = {0};
    begin_pass(&s, p, at);
    s.ahead = (const char *)p->scratch, s.ahead_step = 0;
    for (int64_t column = 0; column < p->columns; column += panel) {
        if (must_stop(p, p->rows, panel, depth)) return;
        if (column % PACKING_COLUMNS == 0) {
            b.data = p->b.data + pass_start(p, at) * b.depth_stride + column * b.column_stride;
            pack(p->scratch, panel, &b, depth, least(PACKING_COLUMNS, p->columns - column));
        }
        begin_strip(&s, &t, p, at, column, panel);
        s.b = p->scratch + column % PACKING_COLUMNS * depth;
        run_strip(&s, &t);
    }
}

/* Try the ways that read `b` where it lies. Returns whether one suited. */
static int multiply_in_place(const grt_product *p) {
    const int has_long_columns = p->b.depth_stride == 1 && p->run_length >= V_LANES;
    const int has_long_rows = p->b.column_stride == 1 && p->all_columns >= FEW * V_LANES;
    if (has_long_columns && (p->all_rows <= 2 * FEW || p->all_columns <= FEW))
        each_pass(pass_dots, p, PACKED_DEPTH * V_LANES);
    else if (has_long_rows && p->all_rows <= FEW && p->run_length &&
             p->run_length <= LONGEST_STREAM)
        multiply_streams(p);
    else
        return 0;
    grt_epilogue rest = p->epilogue;
    rest.before = NULL;
    apply_epilogue(&rest, p->c, p->c_stride, p->rows, p->columns);
    return 1;
}

static void multiply(const grt_product *p) {
    /* The tiles of a single row are too brief to hide a miss each. */
    if (p->rows == 1) grt_prefetch_to_write(p->c, least(p->columns, PACKED_DEPTH) * sizeof(float));
    if (p->b.panel) each_pass(pass_packed, p, PACKED_DEPTH);
    else if (multiply_in_place(p)) return;
    else each_pass(pass_unpacked, p, PACKING_DEPTH);
    if (p->epilogue.activation) apply_late_steps(&p->epilogue, p->c, p->c_stride, p->rows, p->columns);
}

const grt_gemm_table GRT_AT_LEVEL(grt_gemm) = {
    V_LANES, panel_for, pack, transpose, multiply, apply_epilogue, apply_late_steps,
};
