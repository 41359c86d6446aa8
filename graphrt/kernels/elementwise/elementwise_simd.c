/* Runs an elementwise program over a range of its output: brings its operands, a block at a time.
 *
 * Aliasing  An output may be the memory of a dense operand that no later step reads, unless the
 *           loop follows rows.
 */
#include "operands.h"

enum {
    STRIP = GRT_STRIP_VECTORS * V_LANES, /* of float32, and so two of float64 */
    STRIP_BYTES = 8 * STRIP,
    REST_BYTES = 16 * STRIP, /* only operands and outputs are ever complex */
    STAGE_BYTES = 16 * (GRT_BLOCK + GRT_MAX_PERIOD) + 64 * 3, /* an odd number of cache lines */
};

/* A thread's scratch memory. `tensors` and `rests` are for operands and outputs. */
typedef struct {
    grt_slot *tensors, *slots;
    cursor *cursors;
    char *temporaries, *rests, *stages;
} workspace;

V_INLINE int64_t lay_out(const grt_loop *loop, char *scratch, workspace *space) {
    const grt_program *program = loop->program;
    int64_t n_tensors = program->n_operands + program->n_outputs;
    int64_t n_slots = n_tensors + program->n_constants + program->n_temporaries;
    int64_t slots = n_tensors * sizeof(grt_slot), cursors = slots + n_slots * sizeof(grt_slot);
    int64_t temporaries = (cursors + program->n_operands * sizeof(cursor) + 63) & ~63;
    int64_t rests = temporaries + program->n_temporaries * STRIP_BYTES;
    int64_t stages = rests + n_tensors * REST_BYTES;
    if (space)
        *space = (workspace){(grt_slot *)scratch, (grt_slot *)(scratch + slots),
                             (cursor *)(scratch + cursors), scratch + temporaries,
                             scratch + rests, scratch + stages};
    return stages + (loop->is_blocked ? program->n_operands * (int64_t)STAGE_BYTES : 0);
}

static int64_t scratch_bytes(const grt_loop *loop) { return lay_out(loop, NULL, NULL); }

V_INLINE grt_slot uniform_slot(char *strip, const char *item, int itemsize) {
    fill_bytes(strip, repeated(item, itemsize), STRIP * itemsize);
    return (grt_slot){strip, 0};
}

/* Less than a strip goes through copies, since the accumulator reads and writes whole strips. */
static int run_rest(const grt_program *program, const workspace *space, int64_t done, int count) {
    grt_slot *slots = space->slots, outputs[program->n_outputs];
    for (int i = 0; i < program->n_operands + program->n_outputs; i++) {
        if (!slots[i].step) continue;
        char *rest = space->rests + i * REST_BYTES, *data = slots[i].base + done * slots[i].step;
        if (i < program->n_operands) copy_items(rest, data, count, slots[i].step);
        else outputs[i - program->n_operands].base = data;
        slots[i].base = rest;
    }
    if (program->interpret(program->steps, slots, count)) return 1;
    slots += program->n_operands;
    for (int i = 0; i < program->n_outputs; i++)
        memcpy(outputs[i].base, slots[i].base, count * slots[i].step);
    return 0;
}

/* Lay a periodic operand out for so long that a block can start anywhere in its first period. */
static void repeat_period(char *stage, const char *data, const grt_access *access, int64_t count) {
    int64_t bytes = (access->period + least(count, GRT_BLOCK)) * access->itemsize;
    gather(stage, data, access, &(cursor){{0}}, access->period);
    for (int64_t done = access->period * access->itemsize; done < bytes; done *= 2)
        memcpy(stage + done, stage, least(done, bytes - done));
}

/* A strided operand's next `count` elements: in place if they lie in one row, else gathered. */
V_INLINE grt_slot strided_slot(char *stage, char *data, const grt_access *access,
                               cursor *position, int64_t count) {
    int last = access->rank - 1, itemsize = access->itemsize;
    int64_t offset, stride = access->strides[last];
    if (position->at[last] + count <= access->high[last] && (stride == 0 || stride == 1) &&
        locate(access, position, access->rank, &offset)) {
        advance(access, position, count);
        data += offset * itemsize;
        return stride ? (grt_slot){data, itemsize} : uniform_slot(stage, data, itemsize);
    }
    gather(stage, data, access, position, count);
    return (grt_slot){stage, itemsize};
}

V_INLINE int64_t block_size(const grt_loop *loop, const workspace *space, int64_t left) {
    for (int i = 0; loop->follows_rows && i < loop->program->n_operands; i++) {
        const grt_access *access = &loop->accesses[i];
        int last = access->rank - 1;
        if (access->kind == GRT_STRIDED && access->dims[last] >= STRIP)
            left = least(left, access->dims[last] - space->cursors[i].at[last]);
    }
    if (left <= GRT_BLOCK) return left;
    return left < GRT_BLOCK + STRIP ? GRT_BLOCK - STRIP : GRT_BLOCK; /* leave a strip at least */
}

/* Prepare the slots that are the same for every block. */
V_INLINE void begin(const grt_loop *loop, const workspace *space, int64_t start, int64_t count) {
    const grt_program *program = loop->program;
    grt_slot *slot = space->slots + program->n_operands + program->n_outputs;
    for (int i = 0; i < program->n_constants; i++)
        *slot++ = (grt_slot){(char *)program->constants + i * STRIP_BYTES, 0};
    for (int i = 0; i < program->n_temporaries; i++)
        *slot++ = (grt_slot){space->temporaries + i * STRIP_BYTES, 0};
    for (int i = 0; i < program->n_operands; i++) {
        const grt_access *access = &loop->accesses[i];
        const char *data = space->tensors[i].base;
        if (access->kind == GRT_UNIFORM) {
            data += access->offset * access->itemsize;
            space->slots[i] = uniform_slot(space->rests + i * REST_BYTES, data, access->itemsize);
        } else if (access->kind == GRT_PERIODIC) {
            repeat_period(space->stages + i * (int64_t)STAGE_BYTES, data, access, count);
        } else if (access->kind == GRT_STRIDED) {
            space->cursors[i] = (cursor){{0}};
            advance(access, &space->cursors[i], start);
        }
    }
}

V_INLINE void begin_block(const grt_loop *loop, const workspace *space, int64_t start,
                          int64_t count) {
    int i = 0;
    for (; i < loop->program->n_operands; i++) {
        const grt_access *access = &loop->accesses[i];
        char *data = space->tensors[i].base, *stage = space->stages + i * (int64_t)STAGE_BYTES;
        int itemsize = access->itemsize;
        if (access->kind == GRT_DENSE)
            space->slots[i] = (grt_slot){data + (access->offset + start) * itemsize, itemsize};
        else if (access->kind == GRT_PERIODIC)
            space->slots[i] = (grt_slot){stage + start % access->period * itemsize, itemsize};
        else if (access->kind == GRT_SHIFTED)
            space->slots[i] = (grt_slot){shifted(stage, data, access, start, count), itemsize};
        else if (access->kind == GRT_STRIDED)
            space->slots[i] = strided_slot(stage, data, access, &space->cursors[i], count);
    }
    for (; i < loop->program->n_operands + loop->program->n_outputs; i++) {
        grt_slot output = space->tensors[i];
        space->slots[i] = (grt_slot){output.base + start * output.step, output.step};
    }
}

/* How many more rows lie just as the one of `width` that was read last, all operands in place. */
V_INLINE int64_t rows_alike(const grt_loop *loop, const workspace *space, int64_t width,
                            int64_t most) {
    for (int i = 0; i < loop->program->n_operands; i++) {
        const grt_access *access = &loop->accesses[i];
        if (access->kind == GRT_DENSE || access->kind == GRT_UNIFORM) continue;
        int outer = access->rank - 2;
        const int64_t *at = space->cursors[i].at;
        if (access->kind != GRT_STRIDED || access->dims[outer + 1] != width || at[outer + 1] ||
            !at[outer] || space->slots[i].base == space->stages + i * (int64_t)STAGE_BYTES)
            return 0;
        most = least(most, access->high[outer] - at[outer]);
    }
    return most;
}

/* Go on through `rows` such rows, which takes only a step of each slot. */
static int run_rows(const grt_loop *loop, const workspace *space, int64_t width, int64_t rows) {
    const grt_program *program = loop->program;
    int n_tensors = program->n_operands + program->n_outputs;
    int64_t pitches[n_tensors];
    for (int i = 0; i < n_tensors; i++) {
        const grt_access *access = &loop->accesses[i];
        int is_strided = i < program->n_operands && access->kind == GRT_STRIDED;
        if (is_strided) advance(access, &space->cursors[i], rows * width);
        pitches[i] = is_strided ? access->strides[access->rank - 2] : width;
        pitches[i] *= space->slots[i].step;
    }
    while (rows--) {
        for (int i = 0; i < n_tensors; i++) space->slots[i].base += pitches[i];
        if (program->interpret(program->steps, space->slots, width)) return 1;
    }
    return 0;
}

static int run(const grt_loop *loop, char *scratch, int64_t start, int64_t stop) {
    const grt_program *program = loop->program;
    workspace space;
    lay_out(loop, scratch, &space);
    begin(loop, &space, start, stop - start);
    for (int64_t count; start < stop; start += count) {
        count = loop->is_blocked ? block_size(loop, &space, stop - start) : stop - start;
        begin_block(loop, &space, start, count);
        /* Computing some elements twice is cheapest, but wrong if an input is overwritten. */
        int64_t done = loop->follows_rows && count >= STRIP ? count : count & -STRIP;
        if (done && program->interpret(program->steps, space.slots, done)) return 1;
        if (done < count && run_rest(program, &space, done, count - done)) return 1;
        if (!loop->follows_rows || done < count) continue;
        int64_t rows = rows_alike(loop, &space, count, (stop - start) / count - 1);
        if (rows && run_rows(loop, &space, count, rows)) return 1;
        start += rows * count;
    }
    return 0;
}

static void pack(char *out, const char *data, const grt_access *access, int64_t count) {
    gather(out, data, access, &(cursor){{0}}, count);
}

const grt_elementwise_table GRT_AT_LEVEL(grt_elementwise) = {STRIP, scratch_bytes, run, pack};
