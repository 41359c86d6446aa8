# cython: infer_types=True
"""The entries of a lookup table, and the steps that read and change them.

Readers share the table's lock, and writers have it alone. Nobody waits for it with the GIL.
"""

from cpython.object cimport PyTypeObject
from libc.stdint cimport int64_t, uint8_t, uint64_t
from libc.string cimport memcpy

from graphrt.kernels.core.actions cimport Action, instance_behind
from graphrt.kernels.core.base cimport (
    DECLINE, INT64, MAX_RANK, OK, OPAQUE, Call, Kernel, Task, Value, byte_limit, share_work,
    span_of,
)
from graphrt.kernels.core.checks cimport checked_product, same_dims, set_checked_result
from graphrt.kernels.core.convert cimport from_python, to_result
from graphrt.kernels.core.memory cimport STRING, make_tensor, release, share
from graphrt.kernels.core.strings cimport (
    String, copy_text, make_strings, put_bytes, strings_of,
)
from graphrt.kernels.text.entries cimport (
    Entries, Held, add_entry, entry_at, find_entry, free_entries, held_string, hold_string,
    pooled_size, remove_entry, reserve_entries,
)


cdef extern from "<pthread.h>" nogil:
    """
    /* By default glibc lets readers that overlap keep a writer out for ever. */
    static void grt_init_table_lock(pthread_rwlock_t *lock) {
        pthread_rwlockattr_t options;
        pthread_rwlockattr_init(&options);
    #ifdef __GLIBC__
        pthread_rwlockattr_setkind_np(&options, PTHREAD_RWLOCK_PREFER_WRITER_NONRECURSIVE_NP);
    #endif
        pthread_rwlock_init(lock, &options);
    }
    """
    ctypedef struct pthread_rwlock_t:
        pass
    void grt_init_table_lock(pthread_rwlock_t*)
    int pthread_rwlock_rdlock(pthread_rwlock_t*)
    int pthread_rwlock_wrlock(pthread_rwlock_t*)
    int pthread_rwlock_unlock(pthread_rwlock_t*)


cdef inline String key_at(const Value* keys, int64_t i) noexcept nogil:
    if keys.dtype == STRING:
        return strings_of(keys)[i]
    return String(<const uint8_t*>keys.data + i * keys.itemsize, keys.itemsize)


# What a table's pool would need for them all, or more than the limit.
cdef int64_t pooled_sizes(const Value* items) noexcept nogil:
    cdef int64_t total = 0
    for i in range(items.size):
        total += pooled_size(key_at(items, i).size)
        if total > byte_limit():
            break
    return total


cdef class Contents:
    """Tables that never change may share one."""

    cdef Entries entries

    def __dealloc__(self):
        free_entries(&self.entries)


cdef class Argument:
    """A vector from Python, or for it."""

    cdef Value value

    def __dealloc__(self):
        release(&self.value)


cdef Argument argument(array, dtype):
    cdef Argument made = Argument()
    from_python(&made.value, array.astype(dtype.numpy, copy=False).reshape(-1), dtype.number)
    if made.value.rank == OPAQUE:
        raise MemoryError
    return made


cdef bint make_vector(Value* out, int dtype, int itemsize, int64_t size) noexcept nogil:
    return make_strings(out, 1, &size) if dtype == STRING else make_tensor(out, dtype, itemsize, 1, &size)


cdef class TableStorage:
    """The methods for Python take arrays of any shape, and give vectors."""

    cdef readonly object key_dtype, value_dtype
    cdef readonly tuple value_shape
    cdef readonly bint is_mutable, is_ready
    cdef public bint is_dropped  # its name may now be another table's
    cdef public bint packs_keys  # a key is a vector, which Python makes a string of
    cdef public TableStorage refused  # the keys that it must not be asked for, or None
    cdef Contents contents
    cdef pthread_rwlock_t lock
    cdef int key_type, key_size, value_type, value_size, rank
    cdef int64_t width  # of a value, in elements
    cdef int64_t dims[MAX_RANK]

    def __cinit__(self, *arguments, **options):
        self.renew_lock()
        self.contents = Contents()

    def __init__(self, key_dtype, value_dtype, tuple value_shape, bint is_mutable):
        self.key_dtype, self.value_dtype, self.value_shape = key_dtype, value_dtype, value_shape
        self.key_type, self.key_size = key_dtype.number, key_dtype.itemsize
        self.value_type, self.value_size = value_dtype.number, value_dtype.itemsize or sizeof(String)
        self.is_mutable = self.is_ready = is_mutable
        self.rank, self.width = len(value_shape), 1
        for axis in range(self.rank):
            self.width = checked_product(self.width, value_shape[axis])
            if axis < MAX_RANK:
                self.dims[axis] = value_shape[axis]
        if self.width < 0:
            raise MemoryError
        self.contents.entries.stride = sizeof(Held) + (self.width * self.value_size + 7) // 8 * 8
        self.contents.entries.helds = 1 + (self.width if self.value_type == STRING else 0)

    def __len__(self):
        return self.contents.entries.count

    def renew_lock(self):
        """For a forked child, which cannot let go of what its parent's thread took."""
        grt_init_table_lock(&self.lock)

    def __enter__(self):
        with nogil:
            pthread_rwlock_wrlock(&self.lock)

    def __exit__(self, *_):
        pthread_rwlock_unlock(&self.lock)

    def share_entries(self, TableStorage other not None, bint only_if_unfilled, bint is_ready):
        """Share the entries of a table of the same kind. Says whether it did."""
        if (other.key_type, other.value_type, other.width) != (self.key_type, self.value_type, self.width):
            raise ValueError("the tables are of different kinds")
        old = self.contents  # which is freed only once the lock is
        with nogil:
            pthread_rwlock_wrlock(&self.lock)
        cdef bint takes = not (only_if_unfilled and self.is_ready)
        if takes:
            self.contents, self.is_ready = other.contents, is_ready
        pthread_rwlock_unlock(&self.lock)
        return takes

    def find_flat(self, keys, defaults):
        cdef Argument wanted = argument(keys, self.key_dtype), found = Argument()
        cdef Argument spare = argument(defaults, self.value_dtype)
        cdef int64_t size = checked_product(wanted.value.size, self.width)
        cdef bint is_found = False
        if spare.value.size in (self.width, size):
            if make_vector(&found.value, self.value_type, self.value_size, size):
                with nogil:
                    is_found = self.look_up(&wanted.value, 0, wanted.value.size, &spare.value, &found.value)
        if not is_found:
            raise MemoryError
        return to_result(&found.value)

    def insert_flat(self, keys, values):
        cdef Argument new = argument(keys, self.key_dtype), rows = argument(values, self.value_dtype)
        cdef bint is_stored = rows.value.size == checked_product(new.value.size, self.width)
        with nogil:
            is_stored = is_stored and self.store(&new.value, &rows.value)
        if not is_stored:
            raise MemoryError

    def remove_flat(self, keys):
        cdef Argument gone = argument(keys, self.key_dtype)
        with nogil:
            pthread_rwlock_wrlock(&self.lock)
            for i in range(gone.value.size):
                remove_entry(&self.contents.entries, key_at(&gone.value, i))
            pthread_rwlock_unlock(&self.lock)

    def export_flat(self):
        cdef Argument keys = Argument(), values = Argument()
        with nogil:
            pthread_rwlock_rdlock(&self.lock)
            is_copied = self.copy_all(&keys.value, &values.value)
            pthread_rwlock_unlock(&self.lock)
        if not is_copied:
            raise MemoryError
        return to_result(&keys.value), to_result(&values.value)

    cdef bint copy_all(self, Value* keys, Value* values) noexcept nogil:
        cdef const Entries* table = &self.contents.entries
        if not make_vector(keys, self.key_type, self.key_size, table.count):
            return False
        if not make_vector(values, self.value_type, self.value_size, table.count * self.width):
            return False
        for i in range(table.count):
            key = held_string(table, entry_at(table, i))
            if self.key_type == STRING:
                strings_of(keys)[i] = key
            else:
                put_bytes(<uint8_t*>keys.data + i * key.size, key)
            self.copy_value(table, i, values, i)
        return (self.key_type != STRING or copy_text(keys)) and (self.value_type != STRING or copy_text(values))

    cdef inline void copy_value(self, const Entries* table, int64_t index, Value* out, int64_t row) noexcept nogil:
        cdef const Held* value = entry_at(table, index) + 1
        cdef int64_t size = self.width * self.value_size
        if self.value_type != STRING:
            put_bytes(<uint8_t*>out.data + row * size, String(<const uint8_t*>value, size))
            return
        for k in range(self.width):
            strings_of(out)[row * self.width + k] = held_string(table, value + k)

    cdef inline bint refuses(self, String key) noexcept nogil:
        return self.refused is not None and find_entry(&self.refused.contents.entries, key) >= 0

    # `defaults` has one value, or one for each key. Values that are strings are all found at once.
    cdef bint look_up(
        self, const Value* keys, int64_t start, int64_t stop, const Value* defaults, Value* out
    ) noexcept nogil:
        cdef int64_t size = self.width * self.value_size
        cdef int64_t step = 0 if defaults.size == self.width else size
        cdef bint is_served = True
        pthread_rwlock_rdlock(&self.lock)
        cdef Entries table = self.contents.entries
        for i in range(start, stop):
            index = find_entry(&table, key_at(keys, i))
            if index >= 0:
                self.copy_value(&table, index, out, i)
            else:
                put_bytes(<uint8_t*>out.data + i * size, String(<uint8_t*>defaults.data + i * step, size))
                is_served &= not self.refuses(key_at(keys, i))
        is_served &= self.value_type != STRING or copy_text(out)
        pthread_rwlock_unlock(&self.lock)
        return is_served

    # All of them, or none.
    cdef bint store(self, const Value* keys, const Value* values) noexcept nogil:
        cdef int64_t size = self.width * self.value_size, pooled = pooled_sizes(keys)
        cdef int64_t pooled_values = pooled_sizes(values) if self.value_type == STRING else 0
        if max(pooled, pooled_values) > byte_limit():
            return False
        pthread_rwlock_wrlock(&self.lock)
        cdef Entries* table = &self.contents.entries
        cdef bint has_room = reserve_entries(table, keys.size, pooled + pooled_values)
        for i in range(keys.size if has_room else 0):
            value = entry_at(table, add_entry(table, key_at(keys, i))) + 1
            if self.value_type != STRING:
                put_bytes(<uint8_t*>value, String(<const uint8_t*>values.data + i * size, size))
                continue
            for k in range(self.width):
                hold_string(table, value + k, strings_of(values)[i * self.width + k])
        pthread_rwlock_unlock(&self.lock)
        return has_room

    # Whether `values` has one of the table's values for each element of a shape.
    cdef bint fits(self, const Value* values, int rank, const int64_t* dims) noexcept nogil:
        if values.dtype != self.value_type or values.rank != rank + self.rank:
            return False
        return same_dims(values.dims, dims, rank) and same_dims(values.dims + rank, self.dims, self.rank)


cdef PyTypeObject* table_type = <PyTypeObject*>TableStorage


# The table of input 0, if input 1 has keys for it; or NULL.
cdef void* table_for(Value** inputs) noexcept nogil:
    cdef void* table = instance_behind(inputs[0], table_type)
    if table == NULL or inputs[1].rank == OPAQUE or inputs[1].dtype != (<TableStorage>table).key_type:
        return NULL
    return NULL if (<TableStorage>table).packs_keys else table


cdef class Find(Kernel):
    """One task reads a mutable table, so that it sees all of an insertion or none."""

    takes_handles = True

    def __cinit__(self):
        self.reads_values = 0b1

    cdef int bind(self, Call* call) noexcept nogil:
        cdef void* table = table_for(call.inputs)
        return self.bind_to(call, <TableStorage>table) if table != NULL else DECLINE

    cdef int bind_to(self, Call* call, TableStorage table) noexcept nogil:
        cdef int64_t[2 * MAX_RANK] dims
        keys, defaults = call.inputs[1], call.inputs[2]
        if not (table.fits(defaults, 0, NULL) or table.fits(defaults, keys.rank, keys.dims)):
            return DECLINE
        memcpy(dims, keys.dims, sizeof(keys.dims))
        memcpy(dims + keys.rank, table.dims, sizeof(table.dims))
        if not table.is_ready or set_checked_result(call, 0, keys.rank + table.rank, dims) != OK:
            return DECLINE
        cdef bint is_whole = table.is_mutable or table.value_type == STRING
        share_work(call, keys.size * (16 + table.width), 1 if is_whole else keys.size)
        return OK

    cdef int run(self, const Call* call, const Task* task) noexcept nogil:
        cdef void* table = table_for(call.inputs)
        mine = span_of(call.inputs[1].size, task.index, call.tasks[0])
        if (<TableStorage>table).look_up(call.inputs[1], mine.start, mine.stop, call.inputs[2], call.outputs[0]):
            return OK
        return DECLINE


cdef class Insert(Action):
    cdef int act(self, Value** inputs, Value** outputs, uint64_t dying) noexcept nogil:
        cdef void* table = table_for(inputs)
        if table == NULL or not (<TableStorage>table).is_mutable:
            return DECLINE
        if not (<TableStorage>table).fits(inputs[2], inputs[1].rank, inputs[1].dims):
            return DECLINE
        for i in range(inputs[1].size):
            if (<TableStorage>table).refuses(key_at(inputs[1], i)):
                return DECLINE
        return OK if (<TableStorage>table).store(inputs[1], inputs[2]) else DECLINE


cdef class Size(Action):
    cdef int act(self, Value** inputs, Value** outputs, uint64_t dying) noexcept nogil:
        cdef void* table = instance_behind(inputs[0], table_type)
        if table == NULL or not make_tensor(outputs[0], INT64, 8, 0, NULL):
            return DECLINE
        pthread_rwlock_rdlock(&(<TableStorage>table).lock)
        outputs[0].small.i64 = (<TableStorage>table).contents.entries.count
        pthread_rwlock_unlock(&(<TableStorage>table).lock)
        return OK


cdef class Handle(Action):
    """Gives a table that was found when the plan was linked."""

    cdef TableStorage table
    cdef Value handle

    def __init__(self, TableStorage table not None, int dtype):
        self.table = table
        from_python(&self.handle, table, dtype)

    def __dealloc__(self):
        release(&self.handle)

    cdef int act(self, Value** inputs, Value** outputs, uint64_t dying) noexcept nogil:
        if self.table.is_dropped:
            return DECLINE
        share(outputs[0], &self.handle)
        return OK
