/* Programs of elementwise steps, and how they read their operands.
 *
 * A program runs once for each strip of elements. Arithmetic in one dtype, float32 or float64,
 * works on an accumulator that stays in vector registers from step to step; any other step calls a
 * primitive, memory to memory.
 * Steps name slots, which are numbered: operands, outputs, constants, temporaries.
 */
#ifndef GRT_ELEMENTWISE_H
#define GRT_ELEMENTWISE_H

#include "core/value.h"
#include "simd/level.h"

enum {
    GRT_STRIP_VECTORS = 8,
    GRT_BLOCK = 1024,      /* the most elements of an operand that are gathered at a time */
    GRT_MAX_PERIOD = 1024, /* the longest pattern that is laid out once and read over and over */
};

/* out[i] = f(a[i], b[i], c[i]) for i below `count`. `out` may be an input of its own item size.
 * Returns nonzero if there is no answer, as when an integer is divided by zero. */
typedef int (*grt_primitive)(void *out, const void *a, const void *b, const void *c, int count);

typedef struct {
    const char *name;
    grt_primitive function;
} grt_named_primitive;

typedef union {
    int32_t slot;
    float float32; /* a constant, in the accumulator's dtype */
    double float64;
} grt_argument;

typedef struct {
    int32_t opcode;
    grt_argument out, a, b, c;
    grt_primitive primitive; /* for the opcode "call" */
} grt_map_step;

/* Element i of a slot is at base + i * step. */
typedef struct {
    char *base;
    int64_t step;
} grt_slot;

/* Run the strips that cover `count` elements; the last may overlap the one before it. If there
 * are fewer than a strip's, every slot must still have room for a whole one. */
typedef int (*grt_interpreter)(const grt_map_step *steps, const grt_slot *slots, int64_t count);

typedef struct {
    grt_interpreter interpret;
    const grt_map_step *steps; /* the last is "end" */
    int32_t n_operands, n_outputs, n_constants, n_temporaries;
    const char *constants; /* a strip of 8-byte room for each, filled with its value */
} grt_program;

/* A shifted operand is dense but for its padding, as the neighbours in a stencil are. */
enum { GRT_DENSE, GRT_UNIFORM, GRT_PERIODIC, GRT_SHIFTED, GRT_STRIDED };

/* Where an operand's elements are, in the order of the output's. Along each axis, positions from
 * `low` up to `high` are read, and the others are padding. All but `fill` counts elements.
 * The padding of a shifted operand that `wraps` is read from the other end of its axis. */
typedef struct {
    int32_t kind, itemsize, wraps, rank; /* the rank is at least 2 */
    int64_t offset, period, source_size;
    int64_t dims[GRT_MAX_RANK], strides[GRT_MAX_RANK], low[GRT_MAX_RANK], high[GRT_MAX_RANK];
    uint64_t fill;
} grt_access;

/* A program bound to shapes. */
typedef struct {
    const grt_program *program;
    grt_access *accesses;
    int64_t size;
    int32_t is_blocked; /* whether an operand is neither dense nor uniform */
    int32_t follows_rows; /* blocks end with long rows; no output may then be an input's memory */
} grt_loop;

typedef struct {
    const char *const *opcodes; /* their names, then NULL */
    grt_interpreter interpret;
} grt_accumulator_table;

typedef struct {
    int strip; /* the longer of the accumulators', in elements */
    int64_t (*scratch_bytes)(const grt_loop *loop);
    /* Compute the elements from `start` up to `stop`. `scratch` begins with a grt_slot for each
     * operand and output, set to its tensor's data and item size. Returns what primitives do. */
    int (*run)(const grt_loop *loop, char *scratch, int64_t start, int64_t stop);
    /* Copy an operand's first `count` elements side by side. A vector more may be written. */
    void (*pack)(char *out, const char *data, const grt_access *access, int64_t count);
} grt_elementwise_table;

typedef struct {
    const grt_named_primitive *all; /* ends with a NULL name */
} grt_primitive_table;

GRT_DECLARE_TABLE(grt_elementwise_table, grt_elementwise)
GRT_DECLARE_TABLES(grt_accumulator_table, grt_accumulator)
GRT_DECLARE_TABLE(grt_primitive_table, grt_primitives)
GRT_DECLARE_TABLES(grt_primitive_table, grt_functions)

#endif
