"""Counted buffers: in a run's arena, on the heap, inside Python objects, or of a list or strings."""

from cpython.ref cimport Py_DECREF, Py_INCREF
from libc.stdint cimport uint64_t
from libc.stdlib cimport calloc, free, malloc, realloc
from libc.string cimport memcpy, memmove, memset
from posix.mman cimport MADV_DONTNEED, madvise
from posix.stdlib cimport posix_memalign
from posix.unistd cimport _SC_PAGESIZE, sysconf

from graphrt.kernels.core.base cimport byte_limit
from graphrt.kernels.core.checks cimport checked_size
from graphrt.kernels.core.fences cimport FENCE_BYTES, fence, unfence
from graphrt.kernels.core.lending cimport LENT

cdef enum:
    LINE = 64
    PAGE = 4096
    DLPACK_ALIGNMENT = 256  # for buffers of a page or more, which are then exported without a copy
    HUGE_PAGE = 2 << 20
    # Tensors whose sizes are multiples of a page would otherwise compete for the same cache sets.
    STAGGER = 3 * LINE
    LEAST_GIVEN_BACK = 1 << 18
    MOST_SPARE_ROOM = 4 << 20


cdef extern from * nogil:
    """
    #include <sys/mman.h>
    #ifdef MADV_HUGEPAGE
    #define grt_prefer_huge_pages(start, size) madvise(start, size, MADV_HUGEPAGE)
    #else
    #define grt_prefer_huge_pages(start, size)
    #endif
    #ifdef __GLIBC__
    #include <malloc.h>
    #else
    #define malloc_trim(spare)
    #endif
    """
    void grt_prefer_huge_pages(void* start, size_t size)
    void malloc_trim(size_t spare)


# Huge pages fault in several times faster, and spare the TLB as tensors stream past.
cdef char* aligned_memory(int64_t size) noexcept nogil:
    cdef void* memory = NULL
    if size < 0 or posix_memalign(&memory, HUGE_PAGE if size >= HUGE_PAGE else LINE, max(size, 1)):
        return NULL
    if size >= HUGE_PAGE:
        grt_prefer_huge_pages(memory, size // HUGE_PAGE * HUGE_PAGE)
    return <char*>memory


# Free memory that will not be wanted again soon. malloc alone may keep its pages for good.
cdef void give_back(void* memory, int64_t size) noexcept nogil:
    cdef size_t page, start
    if size >= LEAST_GIVEN_BACK:
        page = sysconf(_SC_PAGESIZE)
        start = (<size_t>memory + page - 1) // page * page
        madvise(<void*>start, (<size_t>memory + size - start) // page * page, MADV_DONTNEED)
    free(memory)


# The same for all that has been freed in the usual way.
cdef void trim_heaps() noexcept nogil:
    malloc_trim(0)


cdef void init_arena(Arena* arena) noexcept nogil:
    cdef int i
    memset(arena, 0, sizeof(Arena))
    for i in range(MOST_ARENA_BLOCKS):
        arena.blocks[i].next_free = arena.spare
        arena.spare = &arena.blocks[i]


# After a run: make the arena as large as the run's layout, so that the next one fits.
cdef void settle_arena(Arena* arena) noexcept nogil:
    if arena.live == 0 and arena.extent > arena.capacity:
        free_arena(arena)
        arena.base = aligned_memory(arena.extent)
        arena.capacity = arena.extent if arena.base != NULL else 0
        fence(arena.base, arena.capacity)
    arena.extent = arena.top


cdef void free_arena(Arena* arena) noexcept nogil:
    give_back_loose(arena)
    give_back(arena.base, arena.capacity)


cdef void give_back_loose(Arena* arena) noexcept nogil:
    while arena.n_loose:
        arena.n_loose -= 1
        give_back(arena.loose[arena.n_loose].memory, arena.loose[arena.n_loose].room)


# Memory for a block that lies beyond the arena's capacity.
cdef Loose take_loose(Arena* arena, int64_t size) noexcept nogil:
    cdef int i, best = -1
    if size < LEAST_GIVEN_BACK:
        return Loose(aligned_memory(size), size)
    for i in range(arena.n_loose):
        if size <= arena.loose[i].room <= size + MOST_SPARE_ROOM:
            if best < 0 or arena.loose[i].room < arena.loose[best].room:
                best = i
    if best < 0:
        give_back_loose(arena)
        size += min(size // 8, MOST_SPARE_ROOM)  # for a tensor that a loop makes longer
        return Loose(aligned_memory(size), size)
    cdef Loose found = arena.loose[best]
    arena.n_loose -= 1
    arena.loose[best] = arena.loose[arena.n_loose]
    return found


cdef void return_loose(Arena* arena, Loose block) noexcept nogil:
    if block.room < LEAST_GIVEN_BACK or arena.n_loose == MOST_LOOSE_BLOCKS:
        give_back(block.memory, block.room)
    else:
        arena.loose[arena.n_loose] = block
        arena.n_loose += 1


cdef Buffer* new_arena_buffer(Arena* arena, int64_t size) noexcept nogil:
    cdef Buffer* buffer = arena.spare
    cdef int i, best = -1
    cdef int64_t room, least_room = 0, used = size
    cdef Loose loose
    if buffer == NULL or <uint64_t>size > <uint64_t>byte_limit():
        return new_heap_buffer(size)
    size = (size + FENCE_BYTES + LINE - 1) // LINE * LINE + (STAGGER if size >= 4096 else 0)
    for i in range(arena.n_holes):
        room = arena.holes[i].stop - arena.holes[i].start
        if room >= size and (best < 0 or room < least_room):
            best, least_room = i, room
    buffer.offset = arena.top if best < 0 else arena.holes[best].start
    if buffer.offset + size <= arena.capacity:
        buffer.memory = arena.base + buffer.offset
    else:
        loose = take_loose(arena, size)
        buffer.memory, buffer.room = loose.memory, loose.room
        if buffer.memory == NULL:
            return NULL
    fence(buffer.memory, size)
    unfence(buffer.memory, used)
    if best < 0:
        arena.top += size
        arena.extent = max(arena.extent, arena.top)
    elif least_room == size:
        remove_hole(arena, best)
    else:
        arena.holes[best].start += size
    arena.spare = buffer.next_free
    arena.live += 1
    buffer.count, buffer.kind, buffer.size, buffer.source = 1, IN_ARENA, size, arena
    return buffer


cdef inline void remove_hole(Arena* arena, int i) noexcept nogil:
    arena.n_holes -= 1
    memmove(&arena.holes[i], &arena.holes[i + 1], (arena.n_holes - i) * sizeof(Hole))


cdef void return_to_arena(Arena* arena, Buffer* buffer) noexcept nogil:
    cdef Hole hole = Hole(buffer.offset, buffer.offset + buffer.size)
    cdef int i = 0
    fence(buffer.memory, buffer.size)
    if hole.stop > arena.capacity:
        return_loose(arena, Loose(buffer.memory, buffer.room))
    while i < arena.n_holes and arena.holes[i].stop < hole.start:
        i += 1
    if i < arena.n_holes and arena.holes[i].stop == hole.start:
        hole.start = arena.holes[i].start
        remove_hole(arena, i)
    if i < arena.n_holes and arena.holes[i].start == hole.stop:
        hole.stop = arena.holes[i].stop
        remove_hole(arena, i)
    if hole.stop == arena.top:
        arena.top = hole.start
    else:
        memmove(&arena.holes[i + 1], &arena.holes[i], (arena.n_holes - i) * sizeof(Hole))
        arena.holes[i] = hole
        arena.n_holes += 1
    buffer.next_free = arena.spare
    arena.spare = buffer
    arena.live -= 1


# A kernel that is refused memory declines, and its reference then says which limit was passed.
cdef Buffer* new_heap_buffer(int64_t size) noexcept nogil:
    return heap_buffer(size) if 0 <= size <= byte_limit() else NULL


cdef Buffer* heap_buffer(int64_t size) noexcept nogil:
    # Plain malloc, aligned by hand: it reuses a freed block of the same size, which keeps the
    # pages of large results mapped from one run to the next.
    cdef size_t alignment = DLPACK_ALIGNMENT if size >= PAGE else LINE
    cdef Buffer* buffer = <Buffer*>malloc(sizeof(Buffer) + alignment + size)
    if buffer != NULL:
        buffer.count, buffer.kind, buffer.size = 1, ON_HEAP, size
        buffer.memory = <char*>((<size_t>(buffer + 1) + alignment - 1) & ~(alignment - 1))
        fence(buffer + 1, alignment + size)
        unfence(buffer.memory, size)
    return buffer


cdef Buffer* new_object_buffer(object source) except NULL:
    cdef Buffer* buffer = <Buffer*>calloc(1, sizeof(Buffer))
    if buffer == NULL:
        raise MemoryError
    Py_INCREF(source)
    buffer.count, buffer.kind, buffer.source = 1, IN_OBJECT, <void*>source
    return buffer


cdef extern from "Python.h" nogil:
    bint Py_IsInitialized()


cdef void drop_object(void* source) noexcept with gil:
    Py_DECREF(<object>source)


cdef void free_buffer(Buffer* buffer) noexcept nogil:
    if buffer.kind == IN_ARENA:
        return_to_arena(<Arena*>buffer.source, buffer)
        return
    if buffer.kind == AS_LIST:
        free_list(buffer)
        return
    if buffer.kind == AS_STRINGS and buffer.source != NULL:
        if recount(<Buffer*>buffer.source, -1) == 0:
            free_buffer(<Buffer*>buffer.source)
    if buffer.kind == IN_OBJECT and Py_IsInitialized():  # a daemon thread's run may outlast Python
        drop_object(buffer.source)
    free(buffer)


# Inner lists wait in a chain, since a loop can nest them deeper than the C stack allows.
cdef void free_list(Buffer* buffer) noexcept nogil:
    cdef Buffer* waiting = NULL
    cdef Buffer* inner
    cdef Items* items
    cdef int64_t i
    while buffer != NULL:
        items = <Items*>buffer.memory
        for i in range(items.length):
            inner = <Buffer*>items.values[i].owner
            if items_of(&items.values[i]) == NULL:
                release(&items.values[i])
            elif recount(inner, -1) == 0:
                inner.next_free = waiting
                waiting = inner
        free(items.values)
        free(buffer)
        buffer = waiting
        if waiting != NULL:
            waiting = waiting.next_free


# Make `out` an unfilled tensor outside any arena. False if there is no memory, and for strings.
cdef bint make_tensor(Value* out, int dtype, int itemsize, int rank, const int64_t* dims) noexcept nogil:
    cdef int64_t size = checked_size(rank, dims)
    cdef Buffer* buffer = NULL
    if size < 0 or dtype == STRING:
        return False
    if size * itemsize > INLINE_BYTES:
        buffer = new_heap_buffer(size * itemsize)
        if buffer == NULL:
            return False
    release(out)
    out.dtype, out.itemsize, out.rank, out.size, out.owner = dtype, itemsize, rank, size, buffer
    out.data = buffer.memory if buffer != NULL else <char*>out.small.bytes
    if rank:  # a scalar's `dims` may be NULL
        memmove(out.dims, dims, rank * sizeof(int64_t))
    return True


# Like `share`, for a target that outlasts the source's place in an arena, or the caller's feed.
cdef bint keep(Value* target, const Value* source) noexcept nogil:
    cdef Buffer* owner = <Buffer*>source.owner
    if is_inline(source) or (owner != NULL and owner.kind not in (IN_ARENA, LENT)):
        share(target, source)
        return True
    if not make_tensor(target, source.dtype, source.itemsize, source.rank, source.dims):
        return False
    memcpy(target.data, source.data, bytes_of(source))
    return True


# Make `out` an empty list with no limit on its length, or give NULL.
cdef Items* make_list(Value* out) noexcept nogil:
    cdef Buffer* buffer = heap_buffer(sizeof(Items))
    if buffer == NULL:
        return NULL
    cdef Items* items = <Items*>buffer.memory
    memset(items, 0, sizeof(Items))
    items.max_length = items.rank = -1
    buffer.kind = AS_LIST
    release(out)
    out.dtype, out.itemsize, out.rank, out.size, out.owner = VARIANT, 0, OPAQUE, 0, buffer
    return items


cdef bint resize_items(Items* items, int64_t length) noexcept nogil:
    cdef int64_t i, longest = byte_limit() // <int64_t>sizeof(Value)
    cdef int64_t capacity = max(length, min(2 * items.capacity, longest))
    cdef Value* values
    if length > items.capacity:
        if length > longest:
            return False
        if items.values == NULL:  # calloc leaves a long, unwritten list out of memory
            values = <Value*>calloc(capacity, sizeof(Value))
        else:
            values = <Value*>realloc(items.values, capacity * sizeof(Value))
        if values == NULL:
            return False
        if items.values == NULL:
            items.length = length
        items.values, items.capacity = values, capacity
    for i in range(length, items.length):
        release(&items.values[i])
    if length > items.length:
        memset(&items.values[items.length], 0, (length - items.length) * sizeof(Value))
    items.length = length
    return True
