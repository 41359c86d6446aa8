/* Interprets the steps of an elementwise program, with an accumulator of the computed dtype.
 *
 * Rounding  Every operation rounds by itself, so a program gives what its ops give one by one.
 * Speed     A strip is so short that loads, arithmetic and stores of all operands overlap, as
 *           they would in a compiled loop. A step costs about as much as its eight vectors do.
 */
#include "elementwise_simd.h"
#include "simd/shuffles.h"
#include "simd/stored.h"
#include "simd/vecmath.h"

enum { STRIP = GRT_STRIP_VECTORS * V_LANES };

V_INLINE vreal relu(vreal x) { return (vreal)((vint)x & ~(x <= 0.0f)); }

/* What each opcode makes of the accumulator X and its arguments A and B. A mask is a number whose
 * bits are all set where a comparison holds. */
#define ARITHMETIC                                \
    V_EACH_NARROW(CONVERSIONS)                    \
    VARIANT(load_real_s, PART(0), n, n)           \
    VARIANT(load_imag_s, PART(1), n, n)           \
    NONE(neg, -X)                                 \
    NONE(abs, v_abs(X))                           \
    NONE(square, X * X)                           \
    NONE(sqrt, v_sqrt(X))                         \
    NONE(relu, relu(X))                           \
    NONE(relu6, v_min(v_set(6.0f), relu(X)))      \
    NONE(exp, v_exp(X))                           \
    NONE(log, v_log(X))                           \
    NONE(erf, v_erf(X))                           \
    NONE(tanh, v_tanh(X))                         \
    NONE(sigmoid, v_sigmoid(X))                   \
    ONE(load, A)                                  \
    ONE(add, X + A)                               \
    ONE(sub, X - A)                               \
    ONE(sub_from, A - X)                          \
    ONE(mul, X * A)                               \
    ONE(div, X / A)                               \
    ONE(div_into, A / X)                          \
    ONE(max, v_maximum(X, A))                     \
    ONE(max_second, v_maximum(A, X))              \
    ONE(min, v_minimum(X, A))                     \
    ONE(min_second, v_minimum(A, X))              \
    ONE(at_least, v_max(A, X))                    \
    ONE(at_most, v_min(A, X))                     \
    ONE(leaky_relu, v_select(X > 0.0f, X, X * A)) \
    ONE(mask_less, (vreal)(X < A))                \
    ONE(mask_greater, (vreal)(X > A))             \
    ONE(mask_less_equal, (vreal)(X <= A))         \
    ONE(mask_greater_equal, (vreal)(X >= A))      \
    ONE(mask_equal, (vreal)(X == A))              \
    ONE(mask_not_equal, (vreal)(X != A))          \
    ONE(mask_and, (vreal)((vint)X & (vint)A))     \
    ONE(mask_or, (vreal)((vint)X | (vint)A))      \
    TWO(blend, v_select((vint)X, A, B))           \
    TWO(keep_if, v_select((vint)B, X, A))         \
    TWO(keep_unless, v_select((vint)B, A, X))     \
    TWO(load_add, A + B)                          \
    TWO(load_sub, A - B)                          \
    TWO(load_mul, A * B)                          \
    TWO(add_add, X + A + B)                       \
    TWO(mul_add, X * A + B)                       \
    TWO(mul_sub_from, B - X * A)                  \
    TWO(add_product, X + A * B)                   \
    TWO(sub_product, X - A * B)

/* A narrow float is widened as it is loaded. Between two ops it is only rounded. */
#define CONVERSIONS(name, ...)                                                  \
    VARIANT(load_##name##_s, v_load_as(GRT_##name, AT(name, a), V_LANES), n, n) \
    NONE(round_##name, v_round_as(GRT_##name, X))

#define STORES STORE(REAL) V_EACH_NARROW(STORE)
enum { GRT_REAL = V_DTYPE };

/* Each has a variant for arguments in slots (s) and for numbers that the step holds (n). */
#define NONE(name, formula) VARIANT(name##_, formula, n, n)
#define ONE(name, formula) VARIANT(name##_s, formula, s, n) VARIANT(name##_n, formula, n, n)
#define TWO(name, formula)                                              \
    VARIANT(name##_ss, formula, s, s) VARIANT(name##_sn, formula, s, n) \
    VARIANT(name##_ns, formula, n, s) VARIANT(name##_nn, formula, n, n)

#define VARIANT(name, ...) #name,
#define STORE(name, ...) "store_" #name "_",
static const char *const opcodes[] = {"end_", "call_", "store_complex_s", "store_complex_n", STORES ARITHMETIC NULL};
enum { END };
#undef VARIANT
#undef STORE

#define SLOT(field) (slots[step->field.slot].base + first * slots[step->field.slot].step)
#define AT(name, field) grt_element(GRT_##name, SLOT(field), k * V_LANES)
#define READ_s(field) v_load(AT(REAL, field))
#define READ_n(field) v_set(step->field.GRT_COMPUTED)
#define PAIRS(field) ((real *)SLOT(field) + 2 * k * V_LANES)
#define PART(parity) v_unzip(v_load(PAIRS(a)), v_load(PAIRS(a) + V_LANES), parity)
#define EACH_VECTOR _Pragma("GCC unroll 8") for (int k = 0; k < GRT_STRIP_VECTORS; k++)
#define NEXT goto *labels[(++step)->opcode]
#define X x[k]

static int interpret(const grt_map_step *steps, const grt_slot *slots, int64_t count) {
#define VARIANT(name, ...) &&name,
#define STORE(name, ...) &&store_##name,
    static const void *const labels[] = {&&end, &&call, &&store_complex_s, &&store_complex_n, STORES ARITHMETIC};
#undef VARIANT
#undef STORE
    const grt_map_step *step = steps;
    int64_t first = 0, last = count - STRIP;
    int width = count < STRIP ? count : STRIP;
    vreal x[GRT_STRIP_VECTORS] = {0};
    goto *labels[step->opcode];

#define VARIANT(name, formula, a_kind, b_kind)                                    \
    name:                                                                         \
    EACH_VECTOR {                                                                 \
        __attribute__((unused)) vreal A = READ_##a_kind(a), B = READ_##b_kind(b); \
        X = formula;                                                              \
    }                                                                             \
    NEXT;
    ARITHMETIC
call:
    if (step->primitive(SLOT(out), SLOT(a), SLOT(b), SLOT(c), width)) return 1;
    EACH_VECTOR X = v_zero(); /* so that the compiler need not keep it across the call */
    NEXT;
/* The accumulator has the imaginary parts, and the argument the real ones. */
#define STORE_COMPLEX(kind)                                                        \
    store_complex_##kind : {                                                       \
        real *out = (real *)SLOT(out);                                             \
        vreal parts[GRT_STRIP_VECTORS];                                            \
        EACH_VECTOR parts[k] = READ_##kind(a);                                     \
        EACH_VECTOR {                                                              \
            v_store(out + 2 * k * V_LANES, v_zip(parts[k], X, 0, V_LANES));        \
            v_store(out + (2 * k + 1) * V_LANES, v_zip(parts[k], X, 1, V_LANES));  \
        }                                                                          \
        NEXT;                                                                      \
    }
    STORE_COMPLEX(s) STORE_COMPLEX(n)
#define STORE(name, ...)                                                                           \
    store_##name : {                                                                               \
        char *out = SLOT(out);                                                                     \
        EACH_VECTOR v_store_as(GRT_##name, grt_element(GRT_##name, out, k * V_LANES), X, V_LANES); \
        if ((++step)->opcode != END) goto *labels[step->opcode];                                   \
        goto end;                                                                                  \
    }
    STORES
end:
    if (first >= last) return 0;
    first = first + STRIP < last ? first + STRIP : last;
    step = steps;
    goto *labels[step->opcode];
}

const grt_accumulator_table GRT_AT_LEVEL(grt_accumulator) = {opcodes, interpret};
