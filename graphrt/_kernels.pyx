"""Programs, the frames that they run in, and callables. The interpreter is included below."""

cimport cython
cimport numpy as cnp
from cpython.exc cimport PyErr_CheckSignals
from cpython.ref cimport Py_DECREF
from libc.math cimport INFINITY
from libc.stdint cimport int32_t, int64_t, uint64_t
from libc.stdlib cimport free, realloc
from libc.string cimport memset
from posix.stdlib cimport posix_memalign
from posix.unistd cimport pause

from graphrt.kernels.core.actions cimport Action
from graphrt.kernels.core.base cimport (
    DECLINE, OK, PARALLEL_WORK, Call, Kernel, Result, Task, Value, Watch, must_stop, watch_of,
)
from graphrt.kernels.core.binding cimport (
    Binding, Output, bind, hold_texts, is_still_bound, lower_fences, place_outputs, raise_fences,
)
from graphrt.kernels.core.convert cimport (
    borrow, call_on_loan, from_python, holder_of, is_all_bytes, to_result, to_view,
)
from graphrt.kernels.core.epochs cimport CurrentProgram, Epoch, Use, count_runs
from graphrt.kernels.core.fences cimport HAS_FENCES
from graphrt.kernels.core.lending cimport lend, take_back
from graphrt.kernels.core.memory cimport (
    STRING, Arena, Buffer, aligned_memory, bytes_of, free_arena, free_buffer, give_back, init_arena,
    keep, move, new_arena_buffer, release, settle_arena, share, trim_heaps,
)
from graphrt.kernels.core.strings cimport String

from graphrt import deferring
from graphrt.errors import DeadlineExceededError
from graphrt.limits import as_error

cnp.import_array()

include "_totals.pxi"


cdef extern from "core/steps.h" nogil:
    ctypedef struct Step "grt_step":
        int32_t code, out, a, b, c, node
    enum:
        GRT_STOP, GRT_KERNEL, GRT_ACTION, GRT_REFERENCE, GRT_MOVE, GRT_SHARE, GRT_RELEASE
        GRT_CODE_COUNT
    const char* const* grt_code_names
    bint grt_run_scalars(const Step* steps, int32_t* at, Value* slots, int64_t* fuel)


cdef extern from "core/team_pool.h" nogil:
    void grt_prefetch(const void* start, int64_t size)
    void grt_prefetch_to_write(void* start, int64_t size)
    ctypedef struct grt_team:
        pass
    ctypedef int (*grt_task_function)(void* job, int phase, int64_t index, int thread) noexcept nogil
    enum:
        GRT_HAS_OPENMP, GRT_MAX_THREADS
    int grt_run_tasks(
        grt_team* team, grt_task_function function, void* job, int phase, int64_t count, Watch* watch
    )
    grt_team* grt_take_team(int most, bint is_default)
    bint grt_may_have_followers(grt_team* team)
    void grt_await_turn(grt_team* team, double deadline)
    void grt_return_team(grt_team* team)
    void grt_step_out(grt_team* team)
    void grt_step_in(grt_team* team)
    void grt_prepare_for_forks()
    int grt_count_cores()
    int grt_recent_cores()
    void grt_note_openmp_default()
    int grt_openmp_limit(int cores)
    uint64_t grt_use_standard_mode(bint flushes)
    void grt_set_float_mode(uint64_t mode)
    double grt_now()


cdef extern from "Python.h":
    void Py_SET_SIZE(object items, Py_ssize_t size)


cdef extern from "Python.h" nogil:
    void* PyGILState_GetThisThreadState()


CODES = {grt_code_names[code].decode(): code for code in range(GRT_CODE_COUNT)}
MOST_THREADS = GRT_MAX_THREADS if GRT_HAS_OPENMP else 1
PARALLEL_CYCLES = PARALLEL_WORK
grt_prepare_for_forks()
grt_note_openmp_default()
cdef int most_eager_threads = 1


def core_count():
    """The number of cores that this thread's team could use."""
    return grt_count_cores()


def openmp_threads():
    """The number of threads that OpenMP's settings allow this thread at the moment."""
    return grt_openmp_limit(grt_count_cores())


def set_most_eager_threads(int count):
    """Let eager ops take more threads, up to `count`, when the affinity mask is widened."""
    global most_eager_threads
    most_eager_threads = count


def call_in_standard_mode(bint flushes, function, argument):
    """`function(argument)`, rounding to nearest, with or without subnormals flushed."""
    cdef uint64_t mode = grt_use_standard_mode(flushes)
    try:
        return function(argument)
    finally:
        grt_set_float_mode(mode)


include "_interpreter.pxi"
include "_fork_join.pxi"
include "_sweeper.pxi"


cdef void* zeroed(size_t size) except NULL:
    cdef char* memory = aligned_memory(size)
    if memory == NULL:
        raise MemoryError
    return memset(memory, 0, size)


cdef Step* new_steps(list rows) except NULL:
    cdef Step* steps = <Step*>zeroed(len(rows) * sizeof(Step))
    for i, (opcode, out, a, b, c, node) in enumerate(rows):
        steps[<int>i] = Step(opcode, out, a, b, c, node)
    return steps


cdef void free_run(Run* run) noexcept:
    for branch in run.branches[: run.n_branches]:
        free_run(branch)
    free_arena(&run.arena)
    give_back(run.scratch, run.threads * run.scratch_stride)
    free(run.branches)
    free(run)


# A Watch is aligned to its size, which is two cache lines.
cdef Watch* new_watches(int count) except NULL:
    cdef void* memory = NULL
    if posix_memalign(&memory, sizeof(Watch), count * sizeof(Watch)):
        raise MemoryError
    return <Watch*>memset(memory, 0, count * sizeof(Watch))


@cython.final
cdef class Frame:
    """All that one run writes. A program keeps its idle frames, bound and laid out, for reuse."""

    cdef Run* run
    cdef int n_slots, n_nodes
    cdef list nodes
    cdef object fed  # what a Session's run borrows; a frame that fails keeps it, for the traceback
    cdef object error
    cdef int64_t fixed_bytes, held_bytes  # what no shape changes; that and all the rest
    cdef int64_t needed_at  # the count of sweeps when a run last used most of `held_bytes`

    def __cinit__(self, Program program):
        code = program.code
        self.run = <Run*>zeroed(sizeof(Run))
        init_arena(&self.run.arena)
        self.run.frame, self.run.steps = <void*>self, program.steps
        self.run.threads, self.run.has_default_threads = program.threads, program.has_default_threads
        self.run.watches = new_watches(program.threads)
        for thread in range(program.threads):
            self.run.watches[thread].leader = self.run.watches
        self.run.watches.look, self.run.watches.run = look_around, self.run
        self.fixed_bytes = sizeof(Run) + code.slot_count * sizeof(Value)
        self.needed_at = sweeps
        self.run.slots = <Value*>zeroed(code.slot_count * sizeof(Value))
        self.n_slots = code.slot_count
        for slot, (dtype, value) in program.presets.items():
            from_python(&self.run.slots[<int>slot], value, dtype.number)
        self.nodes = program.nodes
        self.run.bindings = <Binding*>zeroed((len(self.nodes) + 1) * sizeof(Binding))
        for node in self.nodes:
            self.n_nodes += 1
            self.prepare(&self.run.bindings[self.n_nodes - 1], node, code.lasting)

    cdef int prepare(self, Binding* binding, node, lasting) except -1:
        cdef Call* call = &binding.call
        cdef int i, n_inputs = len(node.inputs), n_outputs = len(node.outputs)
        cdef size_t state_bytes = 0
        if isinstance(node.kernel, Kernel):
            state_bytes = (node.kernel.state_bytes + 63) // 64 * 64
            binding.reads_values = node.kernel.reads_values & ~node.constant_inputs
            binding.takes_handles = getattr(node.kernel, "takes_handles", False)
            if not getattr(node.kernel, "is_atomic", False):
                call.watches = self.run.watches
        cdef size_t size = (
            state_bytes
            + n_inputs * (sizeof(Value) + sizeof(Value*))
            + n_outputs * (sizeof(Result) + sizeof(Output) + sizeof(Value*))
        )
        call.state = zeroed(size)
        self.fixed_bytes += size + sizeof(Binding)
        binding.bound_for = <Value*>(<char*>call.state + state_bytes)
        call.inputs = <Value**>(binding.bound_for + n_inputs)
        call.outputs = call.inputs + n_inputs
        call.results = <Result*>(call.outputs + n_outputs)
        binding.outputs = <Output*>(call.results + n_outputs)
        call.n_inputs, call.n_outputs, call.threads = n_inputs, n_outputs, self.run.threads
        binding.kernel, binding.dying = <void*>node.kernel, node.dying
        for i, slot in enumerate(node.inputs):
            call.inputs[i] = &self.run.slots[<int>slot]
        for i, (slot, dtype) in enumerate(zip(node.outputs, node.dtypes)):
            call.outputs[i] = &self.run.slots[<int>slot]
            binding.outputs[i] = Output(dtype.number, dtype.itemsize, slot in lasting, 0)
            if binding.outputs[i].dtype == STRING:
                binding.outputs[i].itemsize, binding.gives_strings = sizeof(String), True
        return 0

    def __dealloc__(self):
        cdef int i
        if self.run == NULL:
            return
        for i in range(self.n_slots):
            release(&self.run.slots[i])
        for i in range(self.n_nodes):
            free(self.run.bindings[i].call.state)
            give_back(self.run.bindings[i].call.table, self.run.bindings[i].call.table_bytes)
        self.stop_profiling()
        count_held_bytes(-self.held_bytes)
        free(self.run.watches)
        free(self.run.bindings)
        free(self.run.slots)
        free_run(self.run)

    cdef int execute(self, double deadline) except -1:
        cdef int status
        self.run.deadline = deadline
        with nogil:
            status = execute(self.run)
        if status != DONE:
            totals.count(FAILED_RUNS, 1)
            error, self.error = self.error, None
            raise error
        return 0

    # After a run: get ready for another like it, and note whether it needed what the frame holds.
    cdef void settle(self) noexcept:
        cdef Run* run = self.run
        cdef int64_t common = self.fixed_bytes + run.table_bytes
        cdef int64_t used = common + run.arena.extent + run.threads * run.scratch_used
        settle_arena(&run.arena)
        cdef int64_t held = common + run.arena.capacity + run.threads * run.scratch_stride
        for branch in run.branches[: run.n_branches]:
            common = sizeof(Run) + branch.table_bytes + branch.threads * branch.scratch_stride
            used += common + branch.arena.extent
            if branch.arena.extent:
                settle_arena(&branch.arena)
            held += common + branch.arena.capacity
        if run.branches_run:
            totals.count(BRANCHES, run.branches_run)
            run.branches_run = 0
        count_held_bytes(held - self.held_bytes)
        self.held_bytes = held
        if 2 * used > held:
            self.needed_at = sweeps

    cdef int start_profiling(self, int n_steps) except -1:
        self.run.events = <Event*>zeroed(MOST_EVENTS * sizeof(Event))
        self.run.calls = <int64_t*>zeroed(n_steps * sizeof(int64_t))
        self.run.seconds = <double*>zeroed(n_steps * sizeof(double))
        self.run.n_events = 0
        for i in range(self.n_nodes):
            self.run.bindings[i].declines = 0
        return 0

    cdef void stop_profiling(self) noexcept:
        free(self.run.events)
        free(self.run.calls)
        free(self.run.seconds)
        self.run.events, self.run.calls, self.run.seconds = NULL, NULL, NULL


@cython.final
cdef class Feed:
    """Where a fed value goes, and what it must be to go there as it is."""

    cdef int slot, dtype, rank
    cdef object numpy_dtype, convert
    cdef int64_t dims[64]

    def __init__(self, int slot, dtype, dims, convert):
        self.slot, self.dtype, self.convert = slot, dtype.number, convert
        is_array = dtype.itemsize or self.dtype == STRING
        self.numpy_dtype = dtype.numpy if is_array and len(dims or ()) <= 64 else None
        self.rank = -1 if dims is None or self.numpy_dtype is None else len(dims)
        for axis in range(self.rank):
            self.dims[axis] = -1 if dims[axis] is None else dims[axis]

    cdef bint takes(self, object value) noexcept:
        if not cnp.PyArray_CheckExact(value) or self.numpy_dtype is None:
            return False
        if (<cnp.ndarray>value).descr is not self.numpy_dtype:  # an unpickled array has its own
            if not cnp.PyArray_EquivTypes((<cnp.ndarray>value).descr, <cnp.dtype>self.numpy_dtype):
                return False
        if not cnp.PyArray_ISCARRAY_RO(value) or self.rank not in (-1, cnp.PyArray_NDIM(value)):
            return False
        for axis in range(self.rank):
            if self.dims[axis] not in (-1, cnp.PyArray_DIM(value, axis)):
                return False
        return self.dtype != STRING or is_all_bytes(value)


@cython.final
cdef class Program:
    """A plan's code as runtime/plan/linking.py has linked it. Any number of threads may run it."""

    cdef object code
    cdef list nodes
    cdef dict presets
    cdef readonly int64_t arena_bytes
    cdef int64_t nodes_left_to_host
    cdef public bint has_default_threads
    cdef bint has_run
    cdef Step* steps
    cdef Forked forked
    cdef int n_steps, threads
    cdef tuple feeds, fetches
    cdef list idle
    cdef object __weakref__

    def __cinit__(self, code, list steps, list nodes, dict presets, feeds, int threads):
        self.code, self.nodes, self.presets, self.idle = code, nodes, presets, []
        self.feeds, self.fetches = tuple(feeds), tuple(code.fetches)
        self.nodes_left_to_host = len(code.fallbacks)
        self.threads = max(1, min(threads, <int>MOST_THREADS))
        self.steps, self.n_steps = new_steps(steps), len(steps)
        programs[id(self)] = self

    def __dealloc__(self):
        free(self.steps)

    cdef list run_on(self, Frame frame, tuple values, double deadline, bint is_counted):
        cdef Run* run = frame.run
        cdef Feed feed
        cdef int i
        frame.fed = values
        for i in range(len(self.feeds)):
            feed, value = <Feed>self.feeds[i], values[i]
            if not feed.takes(value):
                value = feed.convert(value)
                if value is not values[i] and cnp.PyArray_Check(value) and value.base is None:
                    totals.count(BYTES_CONVERTED, cnp.PyArray_NBYTES(value))
                frame.fed = [frame.fed, value]
            borrow(&run.slots[feed.slot], value, feed.dtype)
            if feed.dtype == STRING:  # or the step that lets go of it last would need the GIL
                frame.fed = [frame.fed, holder_of(&run.slots[feed.slot])]
        if is_counted:
            totals.count(SESSION_RUNS, 1)
            self.count_run()
        self.choose_steps(run)
        frame.execute(deadline)
        results = [None if slot is None else to_result(&run.slots[<int>slot]) for slot in self.fetches]
        frame.fed = None
        return results

    cdef inline void count_run(self) noexcept:
        totals.count(LATER_RUNS if self.has_run else FIRST_RUNS, 1)
        totals.count(NODES_LEFT_TO_HOST, self.nodes_left_to_host)
        self.has_run = True

    cdef int size_class(self, Run* run) noexcept:
        cdef uint64_t size = 0
        cdef int bits = 0
        for feed in self.feeds:
            size += run.slots[(<Feed>feed).slot].size
        while size >> bits > 1:
            bits += 1
        return bits

    # A profile is of one step at a time.
    cdef inline void choose_steps(self, Run* run) noexcept:
        if self.forked is not None:
            run.steps = self.forked.steps[self.size_class(run)]
            if run.steps == NULL or run.seconds != NULL:
                run.steps = self.steps

    cdef inline int put_back(self, Frame frame) except -1:
        if frame.run.work >= LEAST_WORK_TO_FORK and self.threads > 1 and self.n_steps <= MOST_STEPS_TO_FORK:
            self.forked = self.forked or Forked()
            self.forked.count(self, frame.run)
        self.arena_bytes = frame.run.arena.extent
        frame.settle()
        if frame.run.threads == self.threads and not is_surplus(frame):
            self.idle.append(frame)
        return sweep_if_needed()

    # Eager ops keep their programs for good, so those follow a mask that is widened later.
    cdef inline void follow_affinity(self) noexcept:
        if self.threads < most_eager_threads and self.has_default_threads:
            if grt_recent_cores() > self.threads:
                self.threads, self.idle = min(grt_recent_cores(), most_eager_threads), []

    # `pop` would free the list's memory with its last item, which a tiny run would notice.
    cdef inline Frame take_frame(self):
        if not self.idle:
            return Frame(self)
        cdef Py_ssize_t last = len(self.idle) - 1
        cdef Frame frame = <Frame>self.idle[last]
        Py_SET_SIZE(self.idle, last)
        Py_DECREF(frame)
        return frame

    # A frame whose run failed is dropped, with all that its slots still hold.
    cdef list run(self, tuple values, double deadline, bint is_counted):
        try:
            frame = self.take_frame()
            results = self.run_on(frame, values, deadline, is_counted)
        except MemoryError as fault:
            frame = None
            raise as_error(fault) from None
        self.put_back(frame)
        return results

    def run_nested(self, tuple values not None):
        """For a reference: as a part of the run that is under way, and within its timeout."""
        if len(values) != len(self.feeds):
            raise TypeError("one value is needed for each feed")
        return self.run(values, reference_deadline, False)

    def kernels(self):
        """The native kernel or action of each step, or None."""
        return [self.nodes[step.node].kernel for step in self.steps[: self.n_steps]]

    def profile(self, tuple values):
        """Run once. Gives (calls, seconds, declines) for each step, and (step, start, stop)s."""
        if len(values) != len(self.feeds):
            raise TypeError("one value is needed for each feed")
        cdef Frame frame = self.take_frame()
        cdef Run* run = frame.run
        cdef int i, n_steps = self.n_steps
        frame.start_profiling(n_steps)
        self.run_on(frame, values, INFINITY, True)
        totals = [
            (run.calls[i], run.seconds[i], run.bindings[self.steps[i].node].declines)
            for i in range(n_steps)
        ]
        events = [(e.step, e.start, e.stop) for e in run.events[: run.n_events]]
        frame.stop_profiling()
        self.put_back(frame)
        return totals, events


cdef int run_on_values(object program, Value** inputs, Value** outputs) except -1:
    try:
        return run_between(program, inputs, outputs)
    except MemoryError as fault:
        raise as_error(fault) from None


cdef int run_between(Program self, Value** inputs, Value** outputs) except -1:
    self.follow_affinity()
    cdef Frame frame = self.take_frame()
    cdef Value* slots = frame.run.slots
    cdef int i
    for i in range(len(self.feeds)):
        share(&slots[(<Feed>self.feeds[i]).slot], inputs[i])
    totals.count(EAGER_RUNS, 1)
    self.count_run()
    self.choose_steps(frame.run)
    frame.execute(INFINITY)
    for slot in self.fetches:
        if slot is not None:
            i = slot
            if not keep(outputs[0], &slots[i]):
                raise MemoryError
            release(&slots[i])
            outputs += 1
    return self.put_back(frame)


@cython.final
cdef class Callable:
    """Runs fixed fetches from positional feeds, with no Python on the way to the kernels."""

    cdef CurrentProgram current
    cdef object pack

    def __init__(self, planner, Epoch epoch not None, pack):
        self.current, self.pack = CurrentProgram(planner, epoch), pack

    def __call__(self, *values, timeout=None):
        cdef double start, deadline = INFINITY
        cdef Use counted
        if timeout is not None:
            deadline = grt_now() + <double>self.current.planner.checked_timeout(timeout)
        cdef Program program = <Program>self.current.start_run(deadline, &counted)
        try:
            if len(values) != len(program.feeds):
                raise self.current.planner.wrong_feed_count(len(values))
            start = grt_now()
            results = program.run(values, deadline, True)
        finally:
            count_runs(self.current.epoch, counted, -1)
        totals.add_latency(grt_now() - start)
        return results[0] if self.pack is None else self.pack(results)

    def __reduce__(self):
        raise self.current.planner.not_picklable()
