# What a native kernel is: `bind` and `run`, both without the GIL.
#
# bind     Checks the inputs' shapes, states each output's, and works out parameters and tasks.
#          It is called again only when an input's shape changes, or the value of an input in
#          `reads_values`, and must not keep pointers to inputs or outputs.
# run      Computes one task. The tasks of a phase run in any order on any thread, all before the
#          next phase. Each thread starts on its own contiguous run of them, the same every time.
#          The result must not depend on which thread ran what.
# DECLINE  From either one, hands the instruction to the op's reference, which gives the answer or
#          an error that names the user's node. So a kernel has no messages of its own. One whose
#          `run` may decline must not set `may_overwrite`.
# Stopping A run can be stopped between any two tasks, and `share_work` keeps them short. A task
#          that may be long all the same asks `must_stop` as it goes, and may then return anything.
#          A kernel that changes state sets `is_atomic = True` in its class, and is never stopped.
#
# `bind` sees no opaque input (strings, handles) unless its class sets `takes_handles = True`.
# A Kernel object is shared by concurrent runs: what belongs to one run lives in its Call.
# Inputs have the dtypes that the graph declares. Any dimension may be 0, and `data` is aligned
# only to the element. The other dimensions of an empty tensor are small: see binding.pxd.
# Nothing may be read or written past a tensor's end.
from libc.stdint cimport int16_t, int32_t, int64_t, uint8_t, uint64_t
from libc.stdlib cimport realloc


cdef extern from "core/value.h" nogil:
    enum:
        MAX_RANK "GRT_MAX_RANK"
        INLINE_BYTES "GRT_INLINE_BYTES"
        OPAQUE "GRT_OPAQUE"
        FLOAT32 "GRT_FLOAT32"
        FLOAT64 "GRT_FLOAT64"
        INT32 "GRT_INT32"
        INT64 "GRT_INT64"
        BOOL "GRT_BOOL"

    ctypedef union Small "grt_small":
        float f32
        double f64
        int32_t i32
        int64_t i64
        uint8_t b
        char bytes[32]

    ctypedef struct Value "grt_value":
        Small small
        char* data
        void* owner
        int64_t size
        int16_t dtype
        int16_t itemsize
        int32_t rank
        int64_t dims[8]


cdef extern from "core/watch.h" nogil:
    enum:
        WATCH_CYCLES "GRT_WATCH_CYCLES"

    ctypedef struct Watch "grt_watch":
        int64_t fuel
        Watch* leader
        int (*look)(void* run) noexcept nogil
        void* run
        bint is_stopped

    bint must_stop "grt_must_stop"(Watch* watch, int64_t cycles)


cdef enum:
    OK = 0
    DECLINE = 1
    # Below this much `work`, waking other threads costs more than it gains.
    PARALLEL_WORK = 10000
    # A few milliseconds, which leaves room for estimates that are far too low.
    LONGEST_TASK = 1 << 23


# What `bind` says of one output.
ctypedef struct Result:
    int32_t rank
    int64_t dims[8]
    int32_t view_of         # the input whose memory this is, from `view_offset` bytes on; or -1
    int64_t view_offset
    uint64_t may_overwrite  # bit i: input i's memory may be reused, if it is as large and dead


ctypedef struct Call:
    int n_inputs
    int n_outputs
    Value** inputs
    Value** outputs         # for `run` only
    int threads
    void* state             # `state_bytes` for the kernel's bound parameters; zeros at first
    void* table             # see `reserve_table`
    int64_t table_bytes
    Watch* watches          # one for each thread, or NULL; `bind` may use the first
    char* shared            # for `run`: `shared_bytes`, 64-aligned, common to all tasks and phases
    # Set by `bind`. It finds no views, one phase of one task, and the rest 0.
    Result* results
    int phases
    int64_t tasks[8]        # for each phase; 0 means `run` is not called
    int64_t work            # roughly the cycles that one thread would need
    int64_t shared_bytes
    int64_t scratch_bytes


ctypedef struct Task:
    int phase
    int thread              # below `call.threads`
    int64_t index           # below `call.tasks[phase]`
    char* scratch           # `scratch_bytes`, 64-aligned, this thread's own for the whole call


ctypedef struct Span:
    int64_t start
    int64_t stop


cdef class Kernel:
    cdef readonly size_t state_bytes
    cdef readonly uint64_t reads_values  # bit i: `bind` reads input i's elements (63: all later)

    cdef int bind(self, Call* call) noexcept nogil
    cdef int run(self, const Call* call, const Task* task) noexcept nogil


# 0 baseline, 1 AVX2, 2 AVX-512: the best this machine has, capped by GRAPHRT_SIMD.
cdef int simd_level() noexcept nogil
# The `tensor_bytes` of graphrt.limits.
cdef int64_t byte_limit() noexcept nogil


cdef inline Result* set_result(Call* call, int output, int rank, const int64_t* dims) noexcept nogil:
    cdef Result* result = &call.results[output]
    cdef int axis
    result.rank = rank
    for axis in range(rank):
        result.dims[axis] = dims[axis]
    return result


# Element `position` of an int32 or int64 tensor.
cdef inline int64_t int_at(const Value* value, int64_t position) noexcept nogil:
    if value.dtype == INT32:
        return (<const int32_t*>value.data)[position]
    return (<const int64_t*>value.data)[position]


# Part `index` of `count` items cut into `parts` nearly equal runs.
cdef inline Span span_of(int64_t count, int64_t index, int64_t parts) noexcept nogil:
    cdef int64_t each = count // parts, extra = count % parts
    cdef Span span
    span.start = index * each + min(index, extra)
    span.stop = span.start + each + (index < extra)
    return span


# Set `work`, and cut it into tasks for the first phase, of which there can be `most`.
cdef inline void share_work(Call* call, int64_t work, int64_t most) noexcept nogil:
    cdef int64_t each
    call.work = work
    if work < PARALLEL_WORK or call.threads == 1:
        call.tasks[0] = min(most, 1 + work // LONGEST_TASK)
    else:
        each = max(min(1 + work // (16 * PARALLEL_WORK), 4), work // LONGEST_TASK // call.threads)
        call.tasks[0] = min(most, call.threads * each)


# The watch of the thread that runs a task; NULL if the call is too brief to need one.
cdef inline Watch* watch_of(const Call* call, int thread) noexcept nogil:
    return call.watches + thread if call.work > WATCH_CYCLES and call.watches != NULL else NULL


# Memory for bound parameters of varying size, kept until the next `bind`. NULL if there is none.
cdef inline void* reserve_table(Call* call, size_t size) noexcept nogil:
    cdef void* table = NULL if size > <size_t>byte_limit() else realloc(call.table, size or 1)
    if table != NULL:
        call.table, call.table_bytes = table, size
    return table
