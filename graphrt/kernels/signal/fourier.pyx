"""The kernel of a Fourier primitive; lowering/primitives.py says what that computes."""
# Threads   A task takes whole signals through all passes, while they are in its cache. If there are
#           too few of them, each pass is a phase whose groups are shared.

cimport cython
from libc.stdint cimport int64_t, uint64_t
from libc.string cimport memcpy, memset

from graphrt.kernels.core.base cimport (
    DECLINE, MAX_RANK, OK, PARALLEL_WORK, Call, Kernel, Span, Task, Value, byte_limit, int_at,
    share_work, span_of, watch_of,
)
from graphrt.kernels.core.checks cimport (
    checked_product, checked_size, read_ints, read_reshaped, set_checked_result, size_of,
)
from graphrt.kernels.signal.factoring cimport parts_of
from graphrt.kernels.signal.passes cimport (
    COMPLEX, INPUT, MAGNITUDE, OUTPUT, POWER, REAL, Filterbank, Job,
)
from graphrt.kernels.signal.planning cimport (
    Plan, Transform, count_groups, place_spares, plan_transform, run_passes,
)

import numpy as np

cdef dict FORMS = {"complex": COMPLEX, "real": REAL, "magnitude": MAGNITUDE, "power": POWER}

cdef enum:
    ABSENT = -1
    # With less, moving a signal between the caches of cores costs more than sharing it gains.
    LEAST_SHARED_WORK = 6 * PARALLEL_WORK


ctypedef struct Bound:
    Plan plan
    int64_t signals
    int64_t chunk  # the signals that go through all passes together, or 0 if passes are phases


@cython.final
cdef class FourierTransform(Kernel):
    cdef Transform transform  # all but the shapes
    cdef int64_t padding[3]
    cdef int64_t window_size, frame_parts
    cdef int lengths, starts, frame_sizes, row_sizes  # positions of inputs
    cdef Filterbank bank
    cdef list held

    def __init__(self, fourier):
        self.state_bytes, self.held = sizeof(Bound), []
        self.transform.dtype, self.transform.rank = fourier.dtype.number, fourier.rank
        self.transform.is_inverse = fourier.is_inverse
        self.transform.is_real = fourier.lengths is not None
        self.transform.source_form = FORMS[fourier.source]
        self.transform.target_form = FORMS[fourier.result]
        for axis, amount in enumerate(fourier.padding):
            self.padding[axis] = amount
        self.starts, self.frame_parts, self.frame_sizes = fourier.frames or (ABSENT, 0, ABSENT)
        self.lengths = ABSENT if fourier.lengths is None else fourier.lengths
        self.row_sizes = ABSENT if fourier.sizes is None else fourier.sizes
        for position in {self.lengths, self.frame_sizes, self.row_sizes} - {ABSENT}:
            self.reads_values |= <uint64_t>(1 << position)
        if fourier.window is not None:
            self.transform.window, self.window_size = self.hold(fourier.window), len(fourier.window)
        if fourier.bank is not None:
            is_used = fourier.bank != 0
            stops = (len(is_used) - is_used[::-1].argmax(0)) * is_used.any(0)
            ends = np.stack([is_used.argmax(0), stops], 1, dtype=np.int64)
            self.bank.ends = <const int64_t*>self.hold(ends)
            self.bank.bins, self.bank.columns = fourier.bank.shape
            self.bank.weights, self.transform.bank = self.hold(fourier.bank.T), &self.bank

    cdef const void* hold(self, array) except NULL:
        array = np.require(array, requirements=["C", "A"])
        self.held.append(array)
        return <const void*><size_t>array.__array_interface__["data"][0]

    # The reals in an element of the input.
    cdef inline int width(self) noexcept nogil:
        return 2 if self.transform.source_form == COMPLEX else 1

    cdef int bind(self, Call* call) noexcept nogil:
        cdef Bound* bound = <Bound*>call.state
        cdef Transform transform = self.transform
        cdef int64_t[MAX_RANK] dims
        cdef int rank = self.read_signals(call, &transform, dims)
        if rank < transform.rank:
            return DECLINE
        if not self.read_lengths(call, &transform, &dims[rank - transform.rank]):
            return DECLINE
        bound.signals = transform.signals = size_of(dims, 0, rank - transform.rank)
        if transform.bank != NULL:
            if self.row_sizes != ABSENT:
                rank = read_reshaped(call.inputs[self.row_sizes], checked_size(rank, dims), dims)
            if (rank < 2 if self.row_sizes == ABSENT else rank != 2) or dims[rank - 1] != self.bank.bins:
                return DECLINE
            dims[rank - 1] = self.bank.columns
        if set_checked_result(call, 0, rank, dims) != OK or checked_size(rank, dims) > byte_limit():
            return DECLINE
        if not transform.signals:
            call.tasks[0] = 0
            return OK
        if not plan_transform(&bound.plan, &transform, call):
            return DECLINE
        share(call, bound)
        return OK

    # Writes the shape of the signals, and gives its rank or -1.
    cdef int read_signals(
        self, const Call* call, Transform* transform, int64_t* dims
    ) noexcept nogil:
        cdef const Value* x = call.inputs[0]
        cdef int inner = transform.rank if self.starts == ABSENT else 2
        if x.rank < inner:
            return -1
        transform.source_step = size_of(x.dims, x.rank - inner, x.rank) * self.width()
        if self.starts == ABSENT:
            memcpy(dims, x.dims, sizeof(x.dims))
            return x.rank
        cdef const Value* starts = call.inputs[self.starts]
        if starts.rank != 2 or starts.dims[1] not in (1, self.frame_parts):
            return -1
        cdef int64_t[4] gathered = [
            size_of(x.dims, 0, x.rank - 2), starts.dims[0], self.frame_parts, x.dims[x.rank - 1]
        ]
        cdef int rank = read_reshaped(call.inputs[self.frame_sizes], checked_size(4, gathered), dims)
        if rank < 1 or dims[rank - 1] != checked_product(gathered[2], gathered[3]):
            return -1
        return rank

    # `dims` are the sizes of a signal, and become those of its result.
    cdef bint read_lengths(
        self, const Call* call, Transform* transform, int64_t* dims
    ) noexcept nogil:
        cdef int64_t[MAX_RANK] lengths
        cdef int64_t bins
        cdef int axis
        if self.lengths != ABSENT and read_ints(call.inputs[self.lengths], lengths) != transform.rank:
            return False
        if transform.window != NULL and dims[0] != self.window_size:
            return False
        for axis in range(transform.rank):
            if self.lengths == ABSENT:
                lengths[axis] = dims[axis] + self.padding[axis]
            bins = lengths[axis]
            if transform.is_real and axis == transform.rank - 1:
                bins = bins // 2 + 1
            if min(dims[axis], lengths[axis]) < 1:
                return False
            if dims[axis] + self.padding[axis] < (bins if transform.is_inverse else lengths[axis]):
                return False
            transform.sizes[axis], transform.lengths[axis] = dims[axis], lengths[axis]
            dims[axis] = lengths[axis] if transform.is_inverse else bins
        return transform.bank == NULL or dims[0] == self.bank.bins

    cdef int run(self, const Call* call, const Task* task) noexcept nogil:
        cdef const Bound* bound = <const Bound*>call.state
        cdef const Plan* plan = &bound.plan
        cdef int64_t groups
        cdef Span mine
        cdef Job job
        memset(&job, 0, sizeof(Job))
        job.buffers[<int>INPUT], job.buffers[<int>OUTPUT] = call.inputs[0].data, call.outputs[0].data
        job.scratch, job.watch = task.scratch, watch_of(call, task.thread)
        if not bound.chunk:
            job.count = bound.signals
            place_spares(plan, job.count, call.shared, &job)
            groups = count_groups(plan, task.phase, job.count)
            mine = span_of(groups, task.index, call.tasks[task.phase])
            if not self.find_frames(call, &job):
                return DECLINE
            plan.runner.run(&plan.passes[task.phase], &job, mine.start, mine.stop)
            return OK
        place_spares(plan, bound.chunk, task.scratch + plan.scratch_bytes, &job)
        mine = span_of(parts_of(bound.signals, bound.chunk), task.index, call.tasks[0])
        job.first = mine.start * bound.chunk
        while job.first < mine.stop * bound.chunk:
            job.count = min(bound.chunk, bound.signals - job.first)
            if not self.find_frames(call, &job):
                return DECLINE
            run_passes(plan, &job)
            job.first += bound.chunk
        return OK

    # False if one of the job's frames is not all within its signal.
    cdef bint find_frames(self, const Call* call, Job* job) noexcept nogil:
        if self.starts == ABSENT:
            return True
        cdef const Value* x = call.inputs[0]
        cdef const Value* starts = call.inputs[self.starts]
        cdef int64_t frame = job.first % starts.dims[0], last = x.dims[x.rank - 2] - self.frame_parts
        job.starts, job.starts_itemsize = starts.data, starts.itemsize
        job.frames, job.starts_pitch = starts.dims[0], starts.dims[1]
        job.unit = x.dims[x.rank - 1] * self.width()
        for _ in range(min(job.count, job.frames)):
            if not 0 <= int_at(starts, frame * job.starts_pitch) <= last:
                return False
            frame = frame + 1 if frame + 1 < job.frames else 0
        return True


cdef void share(Call* call, Bound* bound) noexcept nogil:
    cdef const Plan* plan = &bound.plan
    cdef int64_t rows, tasks
    cdef int position
    bound.chunk = 1
    for position in range(plan.count):
        if not plan.passes[position].columns:  # enough rows to fill the lanes
            rows = plan.passes[position].counts[0] * plan.passes[position].counts[1]
            bound.chunk = parts_of(plan.runner.lanes * (4 if rows > 1 else 1), rows)
    bound.chunk = min(bound.chunk, bound.signals)
    cdef int64_t chunks = parts_of(bound.signals, bound.chunk)
    cdef bint is_balanced = chunks % call.threads == 0 or chunks > 4 * call.threads
    call.scratch_bytes = plan.scratch_bytes
    if is_balanced or plan.count == 1 or plan.work < LEAST_SHARED_WORK:
        share_work(call, plan.work, chunks)
        call.scratch_bytes += place_spares(plan, bound.chunk, NULL, NULL)
        return
    share_work(call, plan.work // plan.count, plan.work)
    bound.chunk, tasks = 0, call.tasks[0]
    call.phases, call.work = plan.count, plan.work
    call.shared_bytes = place_spares(plan, bound.signals, NULL, NULL)
    for position in range(plan.count):
        call.tasks[position] = min(tasks, count_groups(plan, position, bound.signals))
