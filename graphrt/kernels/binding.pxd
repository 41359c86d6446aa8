# One kernel instruction's state in one run: what `bind` last said, and for which inputs.
from libc.stdint cimport int64_t, uint64_t
from libc.string cimport memcmp, memcpy, memset

from graphrt.kernels.base cimport DECLINE, INLINE_BYTES, MAX_PHASES, OK, OPAQUE, Call, Kernel, Result, Value
from graphrt.kernels.memory cimport (
    IN_ARENA, ON_HEAP, Arena, Buffer, bytes_of, count_elements, new_arena_buffer, new_heap_buffer,
    recount, release, share,
)

cdef enum:
    # A result this large is computed outside the arena, and handed to its owner without a copy.
    LEAST_HANDED_OVER = 1 << 14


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
    bint is_bound
    Value* bound_for       # the inputs at the last `bind`
    Output* outputs
    char* scratch          # of thread 0; the others follow
    int64_t scratch_stride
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
            if bytes_of(now) > INLINE_BYTES or memcmp(now.data, before.small.bytes, bytes_of(now)):
                return False
    return True


cdef inline int bind(Binding* binding) noexcept nogil:
    cdef Call* call = &binding.call
    cdef Result* result
    cdef int i
    binding.is_bound = False
    for i in range(call.n_inputs):
        if call.inputs[i].rank == OPAQUE and not binding.takes_handles:
            return DECLINE
        binding.bound_for[i] = call.inputs[i][0]
    for i in range(call.n_outputs):
        result = &call.results[i]
        result.rank, result.view_of, result.view_offset, result.may_overwrite = 0, -1, 0, 0
    memset(call.tasks, 0, sizeof(call.tasks))
    call.phases = call.tasks[0] = 1
    call.work = call.shared_bytes = call.scratch_bytes = 0
    if (<Kernel>binding.kernel).bind(call) != OK:
        return DECLINE
    for i in range(call.n_outputs):
        binding.outputs[i].size = count_elements(call.results[i].rank, call.results[i].dims)
        if binding.outputs[i].size < 0:
            return DECLINE
    for i in range(call.phases):
        if call.tasks[i] >> 31:
            return DECLINE
    call.scratch_bytes = (call.scratch_bytes + 127) // 128 * 128
    binding.is_bound = True
    return OK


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
        release(out)
        out.dtype, out.itemsize, out.rank, out.size = output.dtype, output.itemsize, result.rank, output.size
        memcpy(out.dims, result.dims, sizeof(out.dims))
        size = bytes_of(out)
        if size <= INLINE_BYTES:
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
