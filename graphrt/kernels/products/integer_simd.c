/* Products of integers, which wrap around: of bytes in 32 bits, and of wider ones in their own.
 *
 * A word is what fills a lane: four bytes that follow on in depth, or one wider integer. A packed
 * matrix is a row of strips, each one vector wide: the totals of its columns, then their words.
 *
 * Bytes whose sign does not suit the instructions are moved by 128. What that adds to a sum follows
 * from the total of a column or a row, so the sum starts from its negative. */
#include "gemm_passes.h"
#include "simd/extensions.h"

enum { PASS_WORDS = 512, PANEL_VECTORS = 4, PANEL = PANEL_VECTORS * V_LANES, TALLEST = 6 };
enum { TALL_VECTORS = V_REGISTERS >= 32 ? 4 : 2 };
enum { WHOLE, HALVES, BYTES }; /* the parts of a lane that are multiplied */

typedef int16_t vhalves __attribute__((vector_size(V_BYTES)));

V_INLINE int is_byte(int dtype) { return V_REAL_BYTES == 4 && grt_operand_bytes(dtype) == 1; }
V_INLINE int64_t words_of(int dtype, int64_t depth) { return is_byte(dtype) ? parts_of(depth, 4) : depth; }
V_INLINE vuint load_words(const void *from) { return (vuint)v_load(from); }
V_INLINE void store_words(void *to, vuint words) { v_store(to, (vreal)words); }

/* A word's even bytes or its odd ones, as signed halves. */
V_INLINE vuint halves_of(vuint words, int odd) {
    return (vuint)((vhalves)(odd ? words : words << 8) >> 8);
}

static int64_t panel_for(int64_t columns) { return PANEL; }

/* A row of `a` is what its sums start from, and its words; or their even halves, then the odd. */
V_INLINE int64_t row_words(int64_t words) { return 2 * whole_vectors(words) + V_LANES; }

static int64_t scratch_for(int64_t rows, int64_t columns, int64_t depth, const grt_matrix *b) {
    const int64_t words = least(words_of(b->dtype, depth), PASS_WORDS);
    return (rows * row_words(words) + (b->panel ? 0 : (words + 1) * PANEL)) * sizeof(lane_uint);
}

/* One vector of words from `depth` rows of bytes, made signed by `flip`. */
V_INLINE vuint gather_bytes(const uint8_t *from, int64_t depth_stride, int64_t column_stride,
                            int depth, int columns, uint8_t flip) {
    lane_uint words[V_LANES] = {0};
    for (int j = 0; j < columns; j++)
        for (int k = 0; k < depth; k++)
            words[j] |= (lane_uint)(from[k * depth_stride + j * column_stride] ^ flip) << 8 * k;
    return load_words(words);
}

static void pack_bytes(lane_uint *to, grt_matrix b, int64_t depth, int columns) {
    const uint8_t *from = b.data, flip = b.dtype == GRT_UNSIGNED_BYTES ? 0x80 : 0;
    const vuint ones = (vuint)v_set_int(0x10001);
    vuint totals = {0};
    for (int64_t k = 0; k < depth; k += 4, from += 4 * b.depth_stride) {
        const int is_whole = k + 4 <= depth && columns == V_LANES;
        vuint words;
        if (is_whole && b.column_stride == 1) {
            words = gather_bytes(from, b.depth_stride, 1, 4, V_LANES, flip);
        } else if (is_whole && b.depth_stride == 1) {
            uint32_t word;
            for (int j = 0; j < V_LANES; j++) memcpy(&word, from + j * b.column_stride, 4), words[j] = word;
            words ^= flip * 0x1010101u;
        } else {
            words = gather_bytes(from, b.depth_stride, b.column_stride, least(depth - k, 4), columns, flip);
        }
        store_words(to + (k / 4 + 1) * V_LANES, words);
        totals = v_dot_halves(v_dot_halves(totals, ones, halves_of(words, 0)), ones, halves_of(words, 1));
    }
    store_words(to, totals);
}

static void gather(void *to, int64_t to_stride, const grt_matrix *from, int64_t rows,
                   int64_t columns) {
    const grt_matrix m = *from;
    for (int64_t i = 0; i < rows; i++)
        for (int64_t j = 0; j < columns; j++) {
            const int64_t at = i * m.depth_stride + j * m.column_stride;
            if (is_byte(m.dtype)) ((uint8_t *)to)[i * to_stride + j] = ((const uint8_t *)m.data)[at];
            else ((lane_uint *)to)[i * to_stride + j] = ((const lane_uint *)m.data)[at];
        }
}

static void pack(const grt_matrix *to, const grt_matrix *from, int64_t depth, int64_t columns) {
    const int64_t strip_words = (words_of(from->dtype, depth) + 1) * V_LANES;
    lane_uint *strip = (lane_uint *)to->data;
    for (int64_t j = 0; j < columns; j += V_LANES, strip += strip_words) {
        const grt_matrix b = matrix_from(*from, 0, j);
        const int64_t lanes = least(columns - j, V_LANES);
        if (is_byte(b.dtype)) {
            pack_bytes(strip, b, depth, lanes);
        } else if (b.column_stride == 1) {
            for (int64_t k = 0; k < depth; k++)
                v_store((real *)strip + (k + 1) * V_LANES, v_load_up_to(matrix_from(b, k, 0).data, lanes));
        } else {
            memset(strip, 0, strip_words * sizeof(lane_uint));
            gather(strip + V_LANES, V_LANES, &b, depth, lanes);
        }
    }
}

/* Write one row of `a` as the tiles read it. */
static void prepare_row(lane_uint *to, const void *from, int64_t depth, int parts, int flips,
                        int a_dtype, int b_dtype) {
    if (parts == WHOLE) return (void)memcpy(to + 1, from, depth * sizeof(lane_uint));
    lane_uint total = 0;
    if (b_dtype == GRT_UNSIGNED_BYTES) {
        const uint8_t offset = a_dtype == GRT_SIGNED_BYTES ? 0x80 : 0;
        for (int64_t k = 0; k < depth; k++) total += (((const uint8_t *)from)[k] ^ offset) - offset;
    }
    *to++ = 128 * total;
    lane_uint *odd = to + whole_vectors(parts_of(depth, 4));
    for (int64_t k = 0; k < depth; k += V_BYTES) {
        vuint words = {0};
        if (k + V_BYTES <= depth) memcpy(&words, (const char *)from + k, V_BYTES);
        else memcpy(&words, (const char *)from + k, depth - k);
        if (flips) words ^= 0x80808080u;
        store_words(to + k / 4, parts == BYTES ? words : halves_of(words, 0));
        if (parts == HALVES) store_words(odd + k / 4, halves_of(words, 1));
    }
}

/* The rows of a block by one panel, over one pass. */
typedef struct {
    const lane_uint *a, *b, *totals;
    int64_t words, strip_words;
    lane_uint totals_factor, *c;
    int64_t c_stride, columns;
    int adds;
    const char *ahead; /* memory to fetch meanwhile: `ahead_step` bytes for each word */
    int64_t ahead_step;
} block;

#define EACH_ROW UNROLLED for (int i = 0; i < height; i++)
#define EACH_VECTOR UNROLLED for (int j = 0; j < vectors; j++)

V_INLINE void run_tile(int parts, int height, int vectors, block *s, int64_t row, int64_t first) {
    const int64_t stride = row_words(s->words), odd = whole_vectors(s->words);
    const lane_uint *a = s->a + row * stride, *b = s->b + first * s->strip_words;
    const char *ahead = s->ahead;
    vuint sums[TALLEST][PANEL_VECTORS], columns[PANEL_VECTORS];
    EACH_VECTOR {
        const vuint start = load_words(s->totals + (first + j) * s->strip_words) * s->totals_factor;
        EACH_ROW sums[i][j] = parts == WHOLE ? (vuint){0} : start + a[i * stride];
    }
    for (int64_t count = s->words; a++, count; count--, b += V_LANES) {
        if (height > 1) __builtin_prefetch(ahead, 0, 2), ahead += s->ahead_step;
        UNROLLED for (int half = 0; half <= (parts == HALVES); half++) {
            EACH_VECTOR {
                columns[j] = load_words(b + j * s->strip_words);
                if (parts == HALVES) columns[j] = halves_of(columns[j], half);
            }
            EACH_ROW {
                const vuint x = (vuint)v_set_int(a[i * stride + half * odd]);
                EACH_VECTOR sums[i][j] = parts == BYTES    ? v_dot_bytes(sums[i][j], x, columns[j])
                                         : parts == HALVES ? v_dot_halves(sums[i][j], x, columns[j])
                                                           : sums[i][j] + x * columns[j];
            }
            if (parts == HALVES) FORGET_MEMORY();
        }
        KEEP(a), KEEP(b), KEEP(count);
    }
    s->ahead = ahead;
    const int64_t lanes = vectors > 1 ? V_LANES : s->columns - first * V_LANES;
    real *c = (real *)s->c + row * s->c_stride + first * V_LANES;
    EACH_ROW {
        if (s->adds) EACH_VECTOR sums[i][j] += (vuint)v_load_up_to(c + j * V_LANES, lanes);
        EACH_VECTOR v_store_up_to(c + j * V_LANES, (vreal)sums[i][j], lanes);
        c += s->c_stride, KEEP(c);
    }
}

/* `height` rows of the panel, `vectors` at a time while they are whole. */
#define DEFINE_TILES(parts, height, vectors)                                                      \
    TILE_FUNCTION void tiles_##parts##_##height(block *s, int64_t row) {                          \
        int64_t first = 0;                                                                        \
        for (; (first + vectors) * V_LANES <= s->columns; first += vectors)                       \
            run_tile(parts, height, vectors, s, row, first);                                      \
        for (; first * V_LANES < s->columns; first++) run_tile(parts, height, 1, s, row, first);  \
    }
#define DEFINE_BLOCKS(parts)                                                                      \
    DEFINE_TILES(parts, 6, TALL_VECTORS) DEFINE_TILES(parts, 2, 4) DEFINE_TILES(parts, 1, 4)      \
    V_INLINE void run_##parts(block *s, int64_t rows) {                                           \
        int64_t row = 0;                                                                          \
        for (; row + 6 <= rows; row += 6) tiles_##parts##_6(s, row);                              \
        for (; row + 2 <= rows; row += 2) tiles_##parts##_2(s, row);                              \
        if (row < rows) tiles_##parts##_1(s, row);                                                \
    }
DEFINE_BLOCKS(WHOLE) DEFINE_BLOCKS(HALVES) DEFINE_BLOCKS(BYTES)

static void run_pass(const grt_product *p, pass at) {
    const int dtype = p->b.dtype, parts = !is_byte(dtype) ? WHOLE : v_has(V_BYTE_DOTS) ? BYTES : HALVES;
    const int is_unsigned = p->a_dtype == GRT_UNSIGNED_BYTES;
    const int flips = is_unsigned != (parts == BYTES && V_DOTS_TAKE_UNSIGNED);
    const int64_t size = grt_operand_bytes(dtype), words = words_of(dtype, at.length);
    lane_uint *rows = (lane_uint *)p->scratch;
    for (int64_t row = 0; row < p->rows; row++)
        prepare_row(rows + row * row_words(words), (const char *)p->a[row] + at.offset * size,
                    at.length, parts, flips, p->a_dtype, dtype);
    block s = {.a = rows, .words = words, .c_stride = p->c_stride};
    s.strip_words = (words_of(dtype, p->b.panel ? p->run_length : at.length) + 1) * V_LANES;
    s.adds = at.offset || p->epilogue.before;
    if (flips && !(p->b.panel && at.offset)) s.totals_factor = is_unsigned ? 128 : -128;
    if (p->b.panel) s.ahead_step = least(TALL_VECTORS * V_BYTES / parts_of(p->rows, TALLEST), 64);
    for (int64_t column = 0; column < p->columns; column += PANEL) {
        if (must_stop(p, p->rows, PANEL, words)) return;
        grt_matrix b = matrix_from(p->b, at.offset, column);
        s.c = (lane_uint *)p->c + column, s.columns = least(PANEL, p->columns - column);
        s.totals = p->b.panel ? b.data : rows + p->rows * row_words(words);
        if (!p->b.panel) pack(&(grt_matrix){s.totals}, &b, at.length, s.columns);
        s.b = s.totals + (1 + (p->b.panel ? words_of(dtype, at.offset) : 0)) * V_LANES;
        s.ahead = (const char *)(s.b + PANEL_VECTORS * s.strip_words);
        if (parts == WHOLE) run_WHOLE(&s, p->rows);
        else if (parts == HALVES) run_HALVES(&s, p->rows);
        else run_BYTES(&s, p->rows);
    }
}

static void multiply_term(const grt_product *p, int is_first, int is_last) {
    grt_product term = *p;
    term.epilogue.before = is_first ? NULL : p->c;
    each_pass(run_pass, &term, is_byte(p->b.dtype) ? 4 * PASS_WORDS : PASS_WORDS);
}

const grt_gemm_table GRT_AT_LEVEL(grt_integer_gemm) = {
    .lanes = V_LANES, .panel_for = panel_for, .scratch_for = scratch_for, .pack = pack,
    .gather = gather, .multiply_term = multiply_term,
};
