# One kernel instruction's state in one run: what `bind` last said, and for which inputs.
from libc.stdint cimport int64_t, uint64_t
from libc.string cimport memcmp, memcpy, memset

from graphrt.kernels.core.base cimport (
    DECLINE, INLINE_BYTES, OK, OPAQUE, Call, Kernel, Result, Value, byte_limit,
)
from graphrt.kernels.core.checks cimport checked_size
from graphrt.kernels.core.fences cimport (
    FENCE_BYTES, HAS_FENCES, fence, leave_slots, return_to_slots, unfence,
)
from graphrt.kernels.core.memory cimport (
    IN_ARENA, ON_HEAP, STRING, Arena, Buffer, bytes_of, is_inline, new_arena_buffer,
    new_heap_buffer, recount, release, share,
)
from graphrt.kernels.core.strings cimport hold_text, holds_strings, make_strings, text_of

cdef enum:
    # A result this large is computed outside the arena, and handed to its owner without a copy.
    LEAST_HANDED_OVER = 1 << 14
    MOST_EMPTY_EXTENT = 1 << 24


ctypedef struct Output:
    int dtype
    int itemsize
    bint is_lasting
    int64_t size


ctypedef struct Binding:
    Call call
    void* kernel           # a Kernel or an Action, or NULL; the program keeps it alive
    uint64_t dying         # bit i: input i's slot is not read again, and is no other input
    uint64_t reads_values
    bint takes_handles     # whether `bind` may see opaque inputs; an output may be a view of one
    bint gives_strings
    bint is_bound
    Value* bound_for       # the inputs at the last `bind`
    Output* outputs
    char* scratch          # of thread 0; the others follow
    int64_t scratch_stride
    int64_t scratch_asked  # before it is rounded up
    int64_t task_work      # of each task of the phase under way, or 0 if the call is not watched
    int64_t declines


cdef inline bint reads_value(const Binding* binding, int i) noexcept nogil:
    return (binding.reads_values >> min(i, 63)) & 1


cdef inline bint is_still_bound(const Binding* binding) noexcept nogil:
    cdef const Value* now
    cdef const Value* before
    cdef int i, axis
    if not binding.is_bound:
        return False
    for i in range(binding.call.n_inputs):
        now, before = binding.call.inputs[i], &binding.bound_for[i]
        if now.rank != before.rank:
            return False
        for axis in range(now.rank):
            if now.dims[axis] != before.dims[axis]:
                return False
        if reads_value(binding, i):
            if not is_inline(now) or memcmp(now.data, before.small.bytes, bytes_of(now)):
                return False
    return True


# Whether a shape is empty but vast along its other axes. No memory bounds those, so they could make
# a kernel's loops endless and its products overflow.
cdef inline bint is_hollow(int64_t size, int rank, const int64_t* dims) noexcept nogil:
    cdef double extent = 1
    cdef int axis
    for axis in range(rank if size == 0 else 0):
        extent *= max(dims[axis], 1)
    return extent > MOST_EMPTY_EXTENT


cdef inline int bind(Binding* binding) noexcept nogil:
    cdef Call* call = &binding.call
    cdef const Value* value
    cdef Result* result
    cdef int64_t size
    cdef int i
    binding.is_bound = False
    for i in range(call.n_inputs):
        value = call.inputs[i]
        if value.rank == OPAQUE and not binding.takes_handles:
            return DECLINE
        if is_hollow(value.size, value.rank, value.dims):
            return DECLINE
        binding.bound_for[i] = value[0]
    for i in range(call.n_outputs):
        result = &call.results[i]
        result.rank, result.view_of, result.view_offset, result.may_overwrite = 0, -1, 0, 0
    memset(call.tasks, 0, sizeof(call.tasks))
    call.phases = call.tasks[0] = 1
    call.work = call.shared_bytes = call.scratch_bytes = 0
    leave_slots(call.inputs, call.n_inputs)
    cdef int status = (<Kernel>binding.kernel).bind(call)
    return_to_slots(call.inputs, call.n_inputs)
    if status != OK or max(call.shared_bytes, call.scratch_bytes) > byte_limit():
        return DECLINE
    for i in range(call.n_outputs):
        result = &call.results[i]
        size = binding.outputs[i].size = checked_size(result.rank, result.dims)
        if size < 0 or is_hollow(size, result.rank, result.dims):
            return DECLINE
    for i in range(call.phases):
        if call.tasks[i] >> 31:
            return DECLINE
    binding.scratch_asked = call.scratch_bytes
    call.scratch_bytes = (call.scratch_bytes + FENCE_BYTES + 127) // 128 * 128
    binding.is_bound = True
    return OK


# Around the tasks of a call, in a sanitized build.
cdef inline void raise_fences(Binding* binding) noexcept nogil:
    cdef int thread
    leave_slots(binding.call.inputs, binding.call.n_inputs)
    leave_slots(binding.call.outputs, binding.call.n_outputs)
    for thread in range(binding.call.threads if HAS_FENCES else 0):
        fence(binding.scratch + thread * binding.scratch_stride, binding.scratch_stride)
        unfence(binding.scratch + thread * binding.scratch_stride, binding.scratch_asked)


cdef inline void lower_fences(Binding* binding) noexcept nogil:
    return_to_slots(binding.call.inputs, binding.call.n_inputs)
    return_to_slots(binding.call.outputs, binding.call.n_outputs)


# The input whose memory can become this output's, or NULL.
cdef inline Value* reusable_input(const Binding* binding, uint64_t allowed, int64_t size, bint must_be_heap) noexcept nogil:
    cdef Value* value
    cdef Buffer* owner
    cdef int i = 0
    allowed &= binding.dying
    while allowed:
        if allowed & 1:
            value = binding.call.inputs[i]
            owner = <Buffer*>value.owner
            if owner != NULL and owner.count == 1 and bytes_of(value) == size:
                if owner.kind == ON_HEAP or (owner.kind == IN_ARENA and not must_be_heap):
                    return value
        allowed >>= 1
        i += 1
    return NULL


# Give each output its shape and its memory. False if there is not enough.
cdef inline bint place_outputs(Binding* binding, Arena* arena) noexcept nogil:
    cdef Call* call = &binding.call
    cdef Result* result
    cdef Output* output
    cdef Value* out
    cdef Value* source
    cdef Buffer* buffer
    cdef int64_t size
    cdef bint is_handed_over
    cdef int i
    for i in range(call.n_outputs):
        result, output, out = &call.results[i], &binding.outputs[i], call.outputs[i]
        source = call.inputs[result.view_of] if result.view_of >= 0 else NULL
        if source != NULL and source.rank == OPAQUE:
            share(out, source)
            continue
        if output.dtype == STRING and source == NULL:
            if not make_strings(out, result.rank, result.dims):
                return False
            continue
        release(out)
        out.dtype, out.itemsize, out.rank, out.size = output.dtype, output.itemsize, result.rank, output.size
        memcpy(out.dims, result.dims, sizeof(out.dims))
        size = bytes_of(out)
        if size <= INLINE_BYTES and output.dtype != STRING:
            out.data = out.small.bytes
            if source != NULL and size:
                memcpy(out.data, source.data + result.view_offset, size)
            continue
        is_handed_over = output.is_lasting and size >= LEAST_HANDED_OVER
        if source == NULL:
            source = reusable_input(binding, result.may_overwrite, size, is_handed_over)
        if source != NULL:
            out.data, out.owner = source.data + result.view_offset, source.owner
            if out.owner != NULL:
                recount(<Buffer*>out.owner, 1)
            continue
        buffer = new_heap_buffer(size) if is_handed_over else new_arena_buffer(arena, size)
        if buffer == NULL:
            return False
        out.data, out.owner = buffer.memory, buffer
    return True


# After a call, for the outputs whose strings point into the inputs.
cdef inline int hold_texts(Call* call) noexcept nogil:
    cdef Value* out
    for out in call.outputs[: call.n_outputs]:
        if holds_strings(out) and text_of(out) == NULL:
            if not hold_text(out, call.inputs, call.n_inputs):
                return DECLINE
    return OK
