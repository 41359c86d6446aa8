/* The instructions of a plan, and the loop that runs its jumps and scalar arithmetic.
 *
 * A scalar lives in its slot's `small`. Its dtype and rank never change, so only that is written.
 */
#ifndef GRT_STEPS_H
#define GRT_STEPS_H

#include <math.h>

#include "value.h"

typedef struct {
    int32_t code;
    int32_t out, a, b; /* slots */
    int32_t c;         /* a third slot, or the step to jump to */
    int32_t node;      /* the kernel, action or reference behind the step */
} grt_step;

/* X(op type, input field, output field, when it can be done here, the result) */
#define GRT_ARITHMETIC(X, t)                                                                \
    X(Add, t, t, 1, a + b) X(Sub, t, t, 1, a - b) X(Mul, t, t, 1, a * b) X(Neg, t, t, 1, -a) \
    X(Square, t, t, 1, a * a) X(Maximum, t, t, 1, a < b || b != b ? b : a)                    \
    X(Minimum, t, t, 1, b < a || b != b ? b : a)
#define GRT_FLOATS(X, t, suffix)                                 \
    GRT_ARITHMETIC(X, t) X(Div, t, t, 1, a / b) X(Abs, t, t, 1, fabs##suffix(a)) \
    X(Sqrt, t, t, 1, sqrt##suffix(a))                            \
    X(Cast_i32, t, i32, fabs(a) < 2e9, a) X(Cast_i64, t, i64, fabs(a) < 9e18, a)
#define GRT_IS_POWER_OF_2(b) ((b) > 0 && !((b) & ((b) - 1))) /* a shift then spares a division */
/* Division by 0 is the reference's to report. By -1 it may trap, so that goes there too. */
#define GRT_INTEGERS(X, t)                                                                     \
    GRT_ARITHMETIC(X, t) X(Abs, t, t, 1, a < 0 ? -a : a) X(Div, t, t, b != 0 && b != -1, a / b) \
    X(FloorDiv, t, t, b != 0 && b != -1,                                                        \
      GRT_IS_POWER_OF_2(b) ? a >> __builtin_ctzll(b) : a / b - (a % b != 0 && (a ^ b) < 0))     \
    X(FloorMod, t, t, b != 0 && b != -1,                                                        \
      GRT_IS_POWER_OF_2(b) ? a & (b - 1) : a % b + (a % b != 0 && (a ^ b) < 0 ? b : 0))         \
    X(BitwiseAnd, t, t, 1, a & b) X(BitwiseOr, t, t, 1, a | b) X(BitwiseXor, t, t, 1, a ^ b)    \
    X(RightShift, t, t, b >= 0 && b < 8 * (int)sizeof a, a >> b)                                \
    X(Cast_i32, t, i32, 1, a) X(Cast_i64, t, i64, 1, a)
#define GRT_ANY_TYPE(X, t)                                                        \
    X(Copy, t, t, 1, a) X(Select, t, t, 1, slots[step->c].small.b ? a : b)        \
    X(Cast_f32, t, f32, 1, a) X(Cast_f64, t, f64, 1, a) X(Cast_b, t, b, 1, a != 0)
#define GRT_SCALAR_OPS(X)                                                                      \
    GRT_FLOATS(X, f32, f) GRT_FLOATS(X, f64, ) GRT_INTEGERS(X, i32) GRT_INTEGERS(X, i64)        \
    GRT_ANY_TYPE(X, f32) GRT_ANY_TYPE(X, f64) GRT_ANY_TYPE(X, i32) GRT_ANY_TYPE(X, i64)         \
    GRT_ANY_TYPE(X, b) X(LogicalAnd, b, b, 1, a && b) X(LogicalOr, b, b, 1, a || b)             \
    X(LogicalNot, b, b, 1, !a) X(Cast_i32, b, i32, 1, a != 0) X(Cast_i64, b, i64, 1, a != 0)

/* X(op type, input field, the test). Each is also a step that jumps unless the test holds. */
#define GRT_ORDER(X, t)                                                                  \
    X(Less, t, a < b) X(LessEqual, t, a <= b) X(Greater, t, a > b) X(GreaterEqual, t, a >= b) \
    X(Equal, t, a == b) X(NotEqual, t, a != b)
#define GRT_COMPARISONS(X) GRT_ORDER(X, f32) GRT_ORDER(X, f64) GRT_ORDER(X, i32) GRT_ORDER(X, i64)

#define GRT_OP_CODE(op, t, ...) GRT_##op##_##t,
#define GRT_COMPARISON_CODES(op, t, ...) GRT_##op##_##t, GRT_Unless##op##_##t,
enum {
    GRT_STOP, GRT_KERNEL, GRT_ACTION, GRT_REFERENCE, GRT_MOVE, GRT_SHARE, GRT_RELEASE,
    GRT_JUMP, GRT_JUMP_IF, GRT_JUMP_UNLESS,
    GRT_SCALAR_OPS(GRT_OP_CODE) GRT_COMPARISONS(GRT_COMPARISON_CODES) GRT_CODE_COUNT
};

#define GRT_OP_NAME(op, t, ...) #op "_" #t,
#define GRT_COMPARISON_NAMES(op, t, ...) #op "_" #t, "Unless" #op "_" #t,
static const char *const grt_code_names[] = {
    "Stop", "Kernel", "Action", "Reference", "Move", "Share", "Release",
    "Jump", "JumpIf", "JumpUnless",
    GRT_SCALAR_OPS(GRT_OP_NAME) GRT_COMPARISONS(GRT_COMPARISON_NAMES)
};

/* Run from `*at` up to the first step that is of another kind, needs its reference, or follows
 * the jump that used up `*fuel`. Returns 1 if the step at `*at` needs its reference.
 *
 * Each case ends in its own indirect jump, which predicts far better than one shared switch. */
static int grt_run_scalars(const grt_step *steps, int32_t *at, grt_value *slots, int64_t *fuel) {
#define GRT_OP_LABEL(op, t, ...) &&op##_##t,
#define GRT_COMPARISON_LABELS(op, t, ...) &&op##_##t, &&Unless##op##_##t,
    static const void *const labels[] = {
        &&done, &&done, &&done, &&done, &&done, &&done, &&done, &&jump, &&jump_if, &&jump_unless,
        GRT_SCALAR_OPS(GRT_OP_LABEL) GRT_COMPARISONS(GRT_COMPARISON_LABELS)
    };
    const grt_step *step = steps + *at;
    int64_t left = *fuel;
    int declined = 0;

#define GRT_NEXT goto *labels[(++step)->code];
#define GRT_JUMP_WHEN(test)         \
    if (!(test)) GRT_NEXT           \
    step = steps + step->c;         \
    if (--left < 0) goto done;      \
    goto *labels[step->code];
#define GRT_OPERANDS(t) \
    __attribute__((unused)) __typeof__(slots->small.t) a = slots[step->a].small.t, b = slots[step->b].small.t;
#define GRT_OP_CASE(op, t, to, can, result) \
    op##_##t: { GRT_OPERANDS(t) if (!(can)) goto decline; slots[step->out].small.to = (result); GRT_NEXT }
#define GRT_COMPARISON_CASES(op, t, test) \
    GRT_OP_CASE(op, t, b, 1, test) Unless##op##_##t: { GRT_OPERANDS(t) GRT_JUMP_WHEN(!(test)) }

    goto *labels[step->code];
jump: GRT_JUMP_WHEN(1)
jump_if: GRT_JUMP_WHEN(slots[step->a].small.b)
jump_unless: GRT_JUMP_WHEN(!slots[step->a].small.b)
    GRT_SCALAR_OPS(GRT_OP_CASE)
    GRT_COMPARISONS(GRT_COMPARISON_CASES)
decline:
    declined = 1;
done:
    *at = (int32_t)(step - steps);
    *fuel = left;
    return declined;
}

#endif
