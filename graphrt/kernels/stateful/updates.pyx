# cython: infer_types=True
# simd: updates_simd.c
"""Optimizer steps, and reads and writes of some of a variable's rows.

Each holds its variables' locks throughout, declines before it changes anything, and writes in
place unless a read of the variable is still held.
"""

from libc.stdint cimport int64_t
from libc.string cimport memcpy, memset

from graphrt.kernels.core.base cimport (
    DECLINE, FLOAT32, MAX_RANK, OK, OPAQUE, Call, Kernel, Span, Task, Value, int_at, share_work,
    simd_level, span_of,
)
from graphrt.kernels.core.checks cimport same_dims, size_of
from graphrt.kernels.core.memory cimport make_tensor
from graphrt.kernels.stateful.storage cimport Storage, VariableAction, same_shape, storage_of


cdef extern from "stateful/updates_simd.h" nogil:
    enum:
        GRT_MOST_VARIABLES
        GRT_DESCENT, GRT_MOMENTUM, GRT_KERAS_MOMENTUM, GRT_ADAM, GRT_RMS_PROP, GRT_ADAGRAD

    ctypedef struct Update "grt_update":
        int rule
        bint option
        float* variables[3]
        float settings[6]
        const float* grad

    ctypedef struct Updates "grt_updates_table":
        void (*step)(const Update*, int64_t, int64_t) noexcept nogil

    const Updates* grt_updates_for(int level)


cdef const Updates* updates = grt_updates_for(simd_level())

RULES = {
    "GradientDescent": GRT_DESCENT,
    "Momentum": GRT_MOMENTUM,
    "KerasMomentum": GRT_KERAS_MOMENTUM,
    "Adam": GRT_ADAM,
    "RMSProp": GRT_RMS_PROP,
    "Adagrad": GRT_ADAGRAD,
    "AdagradV2": GRT_ADAGRAD,
}


cdef enum:
    LOCK, STEP, UNLOCK  # the phases


ctypedef struct Stepping:
    Update update
    void* storages[GRT_MOST_VARIABLES]  # by address, the order in which everyone locks them


cdef class OptimizerStep(Kernel):
    """Inputs: `count` float32 variables, and then scalars, with the gradient at `grad_input`.

    If `is_sparse`, indices follow the gradient, and just those rows take steps, in order.

    Threads   Split by element, unless it is sparse. The calling thread locks and unlocks, in
              phases of one task.
    """

    takes_handles = is_atomic = True

    cdef int rule, count, grad_input
    cdef bint option, is_sparse

    def __init__(self, int rule, int count, int grad_input, bint option, bint is_sparse):
        self.rule, self.count, self.grad_input, self.option = rule, count, grad_input, option
        self.is_sparse, self.state_bytes = is_sparse, sizeof(Stepping)

    cdef inline bint is_setting(self, int index) noexcept nogil:
        return not self.grad_input <= index <= self.grad_input + self.is_sparse

    cdef int bind(self, Call* call) noexcept nogil:
        cdef const Value* grad = call.inputs[self.grad_input]
        for index in range(self.count, call.n_inputs):
            rank = call.inputs[index].rank
            if rank == OPAQUE or (self.is_setting(index) and rank != 0):
                return DECLINE
        if call.n_outputs:
            call.results[0].view_of = 0
        cdef int64_t most = 1 if self.is_sparse else call.threads
        share_work(call, grad.size * self.count // 3, min(grad.size, most))
        call.phases, call.tasks[STEP] = 3, call.tasks[0]
        call.tasks[LOCK] = call.tasks[UNLOCK] = 1
        return OK

    cdef int run(self, const Call* call, const Task* task) noexcept nogil:
        cdef Stepping* stepping = <Stepping*>call.state
        cdef Span mine
        if task.phase == STEP and self.is_sparse:
            self.step_rows(call, &stepping.update)
        elif task.phase == STEP:
            mine = span_of(call.inputs[self.grad_input].size, task.index, call.tasks[STEP])
            updates.step(&stepping.update, mine.start, mine.stop)
        elif task.phase == UNLOCK:
            for index in range(self.count):
                (<Storage>stepping.storages[index]).changed(False)
            self.unlock(stepping.storages)
        elif not self.lock(call, stepping.storages):
            return DECLINE
        elif not self.describe(call, &stepping.update):
            self.unlock(stepping.storages)
            return DECLINE
        return OK

    cdef void step_rows(self, const Call* call, const Update* whole) noexcept nogil:
        cdef const Value* indices = call.inputs[self.grad_input + 1]
        cdef int64_t width = call.inputs[self.grad_input].size // indices.size
        cdef Update row = whole[0]
        for position in range(indices.size):
            for index in range(self.count):
                row.variables[index] = whole.variables[index] + int_at(indices, position) * width
            updates.step(&row, 0, width)
            row.grad += width

    cdef bint fits_gradient(self, const Call* call, const Value* held) noexcept nogil:
        cdef const Value* grad = call.inputs[self.grad_input]
        if not self.is_sparse:
            return same_shape(held, grad)
        cdef const Value* indices = call.inputs[self.grad_input + 1]
        cdef Value rows
        rows.rank = shape_of_rows(held, indices, rows.dims)
        return indices.rank == 1 and same_shape(&rows, grad)

    # False, with nothing locked, unless the variables are distinct and of float32.
    cdef bint lock(self, const Call* call, void** storages) noexcept nogil:
        cdef int place
        for index in range(self.count):
            storage, place = storage_of(call.inputs[index], FLOAT32), index
            while place and <size_t>storages[place - 1] > <size_t>storage:
                storages[place] = storages[place - 1]
                place -= 1
            if storage == NULL or (place and storages[place - 1] == storage):
                return False
            storages[place] = storage
        for index in range(self.count):
            (<Storage>storages[index]).acquire()
        return True

    cdef void unlock(self, void** storages) noexcept nogil:
        for index in range(self.count):
            (<Storage>storages[index]).let_go()

    cdef bint describe(self, const Call* call, Update* update) noexcept nogil:
        cdef const Value* grad = call.inputs[self.grad_input]
        cdef const Value* first = &(<Storage>storage_of(call.inputs[0], FLOAT32)).held
        cdef Value* held
        if not first.dtype or not self.fits_gradient(call, first):
            return False
        cdef float* setting = update.settings
        memset(update, 0, sizeof(Update))
        update.rule, update.option, update.grad = self.rule, self.option, <const float*>grad.data
        for index in range(self.count):
            storage = storage_of(call.inputs[index], FLOAT32)
            held = &(<Storage>storage).held
            if not (held.dtype and same_shape(held, first) and (<Storage>storage).make_writable()):
                return False
            update.variables[index] = <float*>held.data
        for index in range(self.count, call.n_inputs):
            if self.is_setting(index):
                setting[0] = (<const float*>call.inputs[index].data)[0]
                setting += 1
        return True


# Write the shape of the rows of `table` at `indices`. Gives its rank, or -1 if they are not rows.
cdef int shape_of_rows(const Value* table, const Value* indices, int64_t* dims) noexcept nogil:
    if not table.dtype or table.rank in (0, OPAQUE) or indices.rank == OPAQUE:
        return -1
    if indices.rank + table.rank - 1 > MAX_RANK:
        return -1
    for position in range(indices.size):
        if not 0 <= int_at(indices, position) < table.dims[0]:
            return -1
    memcpy(dims, indices.dims, indices.rank * sizeof(int64_t))
    memcpy(dims + indices.rank, &table.dims[1], (table.rank - 1) * sizeof(int64_t))
    return indices.rank + table.rank - 1


cdef class GatherRows(VariableAction):
    """Inputs: a variable of any dtype of fixed size, and indices along its first axis."""

    cdef int act_locked(self, Storage storage, Value** inputs, Value** outputs) noexcept nogil:
        cdef const Value* table = &storage.held
        cdef int64_t dims[MAX_RANK]
        cdef int rank = shape_of_rows(table, inputs[1], dims)
        if rank < 0 or not make_tensor(outputs[0], table.dtype, table.itemsize, rank, dims):
            return DECLINE
        cdef int64_t size = size_of(table.dims, 1, table.rank) * table.itemsize
        for row in range(inputs[1].size):
            memcpy(outputs[0].data + row * size, table.data + int_at(inputs[1], row) * size, size)
        return OK


cdef class ScatterRows(VariableAction):
    """Inputs: a variable, indices along its first axis, and rows or a scalar.

    They are taken in order. A `sign` of 0 replaces rows of any dtype of fixed size; 1 and -1 add
    to and subtract from those of float32.
    """

    cdef float sign

    def __init__(self, int dtype, int sign, bint gives_ref):
        super().__init__(dtype, gives_ref=gives_ref)
        self.sign = sign

    cdef int act_locked(self, Storage storage, Value** inputs, Value** outputs) noexcept nogil:
        cdef Value* table = &storage.held
        cdef const Value* rows = inputs[2]
        cdef int64_t dims[MAX_RANK]
        cdef int rank = shape_of_rows(table, inputs[1], dims)
        if rank < 0 or rows.rank not in (0, rank) or not same_dims(rows.dims, dims, rows.rank):
            return DECLINE
        if not storage.make_writable():
            return DECLINE
        cdef int64_t count = size_of(table.dims, 1, table.rank), size = count * table.itemsize
        for row in range(inputs[1].size):
            target = table.data + int_at(inputs[1], row) * size
            if rows.rank:
                self.combine(target, rows.data + row * size, count, table.itemsize)
            else:
                for column in range(count):
                    self.combine(target + column * table.itemsize, rows.data, 1, table.itemsize)
        storage.changed(False)
        return OK

    cdef inline void combine(
        self, char* target, const char* source, int64_t count, int itemsize
    ) noexcept nogil:
        cdef float sign = self.sign
        if sign == 0:
            memcpy(target, source, count * itemsize)
            return
        for column in range(count):
            (<float*>target)[column] += sign * (<const float*>source)[column]
