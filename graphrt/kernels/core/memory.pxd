# The memory behind Values. An arena's buffers belong to one run; all others may be shared between
# threads, and are counted atomically. A buffer may be written only by its one holder.
from libc.stdint cimport int16_t, int32_t, int64_t

from graphrt.kernels.core.base cimport INLINE_BYTES, OPAQUE, Small, Value


cdef enum:
    IN_ARENA
    ON_HEAP
    IN_OBJECT  # a Python object, never written
    AS_LIST    # `memory` is an Items
    AS_STRINGS  # see strings.pxd
    # Further blocks go to the heap, which keeps the search for a hole short.
    MOST_ARENA_BLOCKS = 256
    MOST_LOOSE_BLOCKS = 16
    STRING = 7
    VARIANT = 21  # the dtype of a list


ctypedef struct Buffer:
    int32_t count
    int32_t kind
    char* memory
    int64_t size
    int64_t offset  # in the arena's layout, even while `memory` is still from the heap
    int64_t room    # the size of such memory from the heap
    void* source    # the Arena, the Python object, or the Buffer that is the strings' text
    bint mirrors_text  # that text is an array, and the strings are its elements in order
    Buffer* next_free


ctypedef struct Hole:
    int64_t start
    int64_t stop


ctypedef struct Loose:
    char* memory
    int64_t room


# Blocks are placed as the plan's liveness frees and takes them. The first run with given shapes
# finds the layout's extent; later runs repeat it in one allocation and call no allocator.
ctypedef struct Arena:
    char* base
    int64_t capacity
    int64_t top
    int64_t extent
    int live
    int n_holes
    Hole holes[257]
    Buffer* spare
    Buffer blocks[256]
    # Large blocks that did not fit the arena, and are free. Left to malloc, they would stay in the
    # heap of every thread that had a first run; given back at once, each would be faulted in anew.
    int n_loose
    Loose loose[16]


# The elements of a list. One that was never written has dtype 0.
ctypedef struct Items:
    Value* values
    int64_t length
    int64_t capacity
    int64_t max_length
    int16_t dtype
    int16_t itemsize
    int32_t rank     # of the element shape, or -1
    int64_t dims[8]  # -1 where unknown


cdef void init_arena(Arena* arena) noexcept nogil
cdef void settle_arena(Arena* arena) noexcept nogil
cdef void free_arena(Arena* arena) noexcept nogil
cdef Buffer* new_arena_buffer(Arena* arena, int64_t size) noexcept nogil
cdef Buffer* new_heap_buffer(int64_t size) noexcept nogil
cdef Buffer* new_object_buffer(object source) except NULL
cdef void free_buffer(Buffer* buffer) noexcept nogil
cdef char* aligned_memory(int64_t size) noexcept nogil
cdef void give_back(void* memory, int64_t size) noexcept nogil
cdef void trim_heaps() noexcept nogil

cdef bint make_tensor(Value* out, int dtype, int itemsize, int rank, const int64_t* dims) noexcept nogil
cdef bint keep(Value* target, const Value* source) noexcept nogil
cdef Items* make_list(Value* out) noexcept nogil
cdef bint resize_items(Items* items, int64_t length) noexcept nogil


cdef extern from * nogil:
    int32_t atomic_add "__sync_add_and_fetch"(int32_t* count, int32_t amount)


cdef inline int64_t bytes_of(const Value* value) noexcept nogil:
    return value.size * value.itemsize


cdef inline bint is_inline(const Value* value) noexcept nogil:
    return value.rank != OPAQUE and bytes_of(value) <= INLINE_BYTES and value.dtype != STRING


# The elements of a value that may have been moved, as those in a list are.
cdef inline const char* data_of(const Value* value) noexcept nogil:
    return <const char*>&value.small if is_inline(value) else <const char*>value.data


cdef inline Items* items_of(const Value* value) noexcept nogil:
    cdef Buffer* buffer = <Buffer*>value.owner
    return <Items*>buffer.memory if buffer != NULL and buffer.kind == AS_LIST else NULL


# Add `amount` to the count of holders, and give the new count.
cdef inline int32_t recount(Buffer* buffer, int32_t amount) noexcept nogil:
    if buffer.kind != IN_ARENA:
        return atomic_add(&buffer.count, amount)
    buffer.count += amount
    return buffer.count


cdef inline void release(Value* value) noexcept nogil:
    cdef Buffer* buffer = <Buffer*>value.owner
    if buffer != NULL:
        value.owner = NULL
        if recount(buffer, -1) == 0:
            free_buffer(buffer)


cdef inline void share(Value* target, const Value* source) noexcept nogil:
    if source.owner != NULL:
        recount(<Buffer*>source.owner, 1)
    release(target)
    target[0] = source[0]
    if is_inline(target):
        target.data = target.small.bytes


cdef inline void move(Value* target, Value* source) noexcept nogil:
    release(target)
    target[0] = source[0]
    source.owner = NULL
    if is_inline(target):
        target.data = target.small.bytes


# Whether `value` may be an element of `items`. An opaque value has its true rank in `size`.
cdef inline bint fits(const Items* items, const Value* value) noexcept nogil:
    cdef int axis
    if value.dtype != items.dtype:
        return False
    if items.rank < 0:
        return True
    if (value.size if value.rank == OPAQUE else value.rank) != items.rank:
        return False
    for axis in range(items.rank):
        if items.dims[axis] != value.dims[axis] and items.dims[axis] >= 0:
            return False
    return True


cdef inline bint may_append(const Items* items, const Value* value) noexcept nogil:
    return fits(items, value) and not 0 <= items.max_length <= items.length


# False, with `items` as it was, if there is no memory.
cdef inline bint append(Items* items, const Value* value) noexcept nogil:
    if not resize_items(items, items.length + 1):
        return False
    if keep(&items.values[items.length - 1], value):
        return True
    items.length -= 1
    return False
