"""The plan interpreter and its thread team."""

cimport cython
cimport numpy as cnp
from cpython.exc cimport PyErr_CheckSignals
from libc.math cimport INFINITY
from libc.stdint cimport int32_t, int64_t, uint64_t
from libc.stdlib cimport calloc, free
from libc.string cimport memset

from graphrt.kernels.actions cimport Action
from graphrt.kernels.base cimport DECLINE, OK, PARALLEL_WORK, Call, Kernel, Result, Task, Value
from graphrt.kernels.binding cimport Binding, Output, bind, is_still_bound, place_outputs
from graphrt.kernels.convert cimport borrow, from_python, to_result, to_view
from graphrt.kernels.memory cimport (
    Arena, Buffer, aligned_memory, bytes_of, free_buffer, init_arena, keep, move, new_arena_buffer,
    release, settle_arena, share,
)
from graphrt.kernels.storage cimport Epoch

from graphrt.errors import DeadlineExceededError

cnp.import_array()

include "_totals.pxi"


cdef extern from "steps.h" nogil:
    ctypedef struct Step "grt_step":
        int32_t code, out, a, b, c, node
    enum:
        GRT_STOP, GRT_KERNEL, GRT_ACTION, GRT_REFERENCE, GRT_MOVE, GRT_SHARE, GRT_RELEASE
        GRT_CODE_COUNT
    const char* const* grt_code_names
    bint grt_run_scalars(const Step* steps, int32_t* at, Value* slots, int64_t* fuel)


cdef extern from "team.h" nogil:
    void grt_prefetch(const void* start, int64_t size)
    void grt_prefetch_to_write(void* start, int64_t size)
    ctypedef struct grt_team:
        pass
    ctypedef int (*grt_task_function)(void* job, int phase, int64_t index, int thread) noexcept nogil
    enum:
        GRT_HAS_OPENMP, GRT_MAX_THREADS
    int grt_run_tasks(grt_team* team, grt_task_function function, void* job, int phase, int64_t count)
    grt_team* grt_take_team(int size)
    void grt_return_team(grt_team* team)
    void grt_prepare_for_forks()
    int omp_get_max_threads()
    uint64_t grt_flush_subnormals()
    void grt_set_float_mode(uint64_t mode)
    double grt_now()


CODES = {grt_code_names[code].decode(): code for code in range(GRT_CODE_COUNT)}
MOST_THREADS = GRT_MAX_THREADS if GRT_HAS_OPENMP else 1
grt_prepare_for_forks()


def openmp_threads():
    """The number of threads that OpenMP's settings ask for."""
    return omp_get_max_threads()


cdef enum:
    # The clock is read when the fuel runs out. A jump burns 1; a kernel 1 more each 256 cycles.
    # Actions tell no cost, so the tank starts small, and grows only while it empties quickly.
    SMALL_TANK = 1 << 7
    FULL_TANK = 1 << 13
    ACTION_FUEL = 32
    MOST_EVENTS = 100000
    MOST_FETCHED_VALUES = 4
    MOST_FETCHED_BYTES = 4096
    # How `interpret` ends.
    DONE = 0
    FAILED = 2

cdef double SIGNAL_INTERVAL = 0.05
cdef double SLOW_TANK_SECONDS = 0.005


ctypedef struct Event:
    int32_t step
    double start, stop


ctypedef struct Run:
    const Step* steps
    Value* slots
    Binding* bindings
    int32_t at
    int64_t fuel, tank
    double deadline, next_signal_check, refuelled_at
    void* frame
    double* seconds  # for each step, when profiling
    int64_t* calls
    Event* events
    int n_events
    int threads
    bint has_asked_for_team
    grt_team* team
    char* scratch  # outside the arena, so that each thread's part stays in its own cache
    int64_t scratch_stride
    Arena arena


# The small operands of a kernel that threads share lie in another core's cache. Asking for all of
# them at once makes the misses overlap, which decides whether a brief kernel gains from a team.
cdef inline void fetch_values(Value** values, int count, bint to_write) noexcept nogil:
    cdef int i
    for i in range(min(count, MOST_FETCHED_VALUES)):
        if bytes_of(values[i]) > MOST_FETCHED_BYTES:
            continue
        if to_write:
            grt_prefetch_to_write(values[i].data, bytes_of(values[i]))
        else:
            grt_prefetch(values[i].data, bytes_of(values[i]))


cdef int run_task(void* job, int phase, int64_t index, int thread) noexcept nogil:
    cdef Binding* binding = <Binding*>job
    cdef Task task = Task(phase, thread, index, binding.scratch + thread * binding.scratch_stride)
    if thread and binding.call.n_outputs:
        grt_prefetch(binding.call.outputs[0], sizeof(Value))
        fetch_values(binding.call.inputs, binding.call.n_inputs, False)
    return (<Kernel>binding.kernel).run(&binding.call, &task)


# Small work stays on this thread: a team is called up by the first kernel that can use one.
cdef inline bint has_team(Run* run) noexcept nogil:
    if not run.has_asked_for_team:
        run.team, run.has_asked_for_team = grt_take_team(run.threads), True
    return run.team != NULL


cdef bint grow_scratch(Run* run, int64_t size) noexcept nogil:
    free(run.scratch)
    run.scratch = NULL if size >> 54 else aligned_memory(run.threads * size)
    run.scratch_stride = size if run.scratch != NULL else 0
    return run.scratch != NULL


cdef inline int run_kernel(Run* run, Binding* binding) noexcept nogil:
    cdef Call* call = &binding.call
    cdef Buffer* workspace = NULL
    cdef int64_t index
    cdef int phase, status = OK
    if not is_still_bound(binding) and bind(binding) != OK:
        return DECLINE
    cdef bint is_parallel = call.work >= PARALLEL_WORK and call.threads > 1
    if not place_outputs(binding, &run.arena):
        return DECLINE
    if call.scratch_bytes > run.scratch_stride and not grow_scratch(run, call.scratch_bytes):
        return DECLINE
    if call.shared_bytes:
        workspace = new_arena_buffer(&run.arena, call.shared_bytes)
        if workspace == NULL:
            return DECLINE
        if call.shared != workspace.memory:
            call.shared = workspace.memory
    if binding.scratch != run.scratch or binding.scratch_stride != run.scratch_stride:
        binding.scratch, binding.scratch_stride = run.scratch, run.scratch_stride
    if run.team != NULL and not is_parallel and call.tasks[0]:
        fetch_values(call.outputs, call.n_outputs, True)
    for phase in range(call.phases):
        if is_parallel and call.tasks[phase] > 1 and has_team(run):
            status = grt_run_tasks(run.team, run_task, binding, phase, call.tasks[phase])
        else:
            for index in range(call.tasks[phase]):
                status |= run_task(binding, phase, index, 0)
        if status != OK:
            break
    if is_parallel:
        fetch_values(call.outputs, call.n_outputs, False)
    if workspace != NULL:
        free_buffer(workspace)
    run.fuel -= 8 + (call.work >> 8)
    return status


cdef int run_reference(Run* run, int node) noexcept with gil:
    cdef Frame frame = <Frame>run.frame
    cdef Binding* binding = &run.bindings[node]
    cdef Call* call = &binding.call
    run.fuel = -1
    try:
        if run.steps[run.at].code != GRT_REFERENCE:
            totals.steps_declined += 1
        elif node not in frame.device_nodes:
            totals.steps_without_kernel += 1
        inputs = [to_view(call.inputs[i]) for i in range(call.n_inputs)]
        outputs = frame.references[node](inputs)
        for i in range(call.n_outputs):
            from_python(call.outputs[i], outputs[i], binding.outputs[i].dtype)
        PyErr_CheckSignals()
    except BaseException as error:
        frame.error = error
        return FAILED
    return OK


cdef object cancellation_check = None


def set_cancellation_check(check):
    """Have long runs call `check` whenever they look for signals. It ends one by raising."""
    global cancellation_check
    cancellation_check = check


cdef int check_interruptions(Run* run, bint is_late) noexcept with gil:
    try:
        PyErr_CheckSignals()
        if cancellation_check is not None:
            cancellation_check()
        if is_late:
            raise DeadlineExceededError(
                "the run did not finish within its timeout.",
                "allow it longer, or check that its loops end.",
            )
    except BaseException as error:
        (<Frame>run.frame).error = error
        return FAILED
    return OK


cdef int refuel(Run* run) noexcept nogil:
    cdef double now = grt_now()
    cdef bint was_quick = now - run.refuelled_at < SLOW_TANK_SECONDS
    run.tank = min(4 * run.tank, <int64_t>FULL_TANK) if was_quick else <int64_t>SMALL_TANK
    run.fuel, run.refuelled_at = run.tank, now
    if run.next_signal_check == 0:
        run.next_signal_check = now + SIGNAL_INTERVAL
    if now < run.deadline and now < run.next_signal_check:
        return OK
    run.next_signal_check = now + SIGNAL_INTERVAL
    return check_interruptions(run, now >= run.deadline)


cdef inline void record(Run* run, int32_t step, double start) noexcept nogil:
    cdef double stop = grt_now()
    run.seconds[step] += stop - start
    run.calls[step] += 1
    if run.n_events < MOST_EVENTS:
        run.events[run.n_events] = Event(step, start, stop)
        run.n_events += 1


cdef int interpret(Run* run) noexcept nogil:
    cdef Value* slots = run.slots
    cdef const Step* step
    cdef Binding* binding
    cdef int32_t first
    cdef double start = 0
    cdef int status
    while True:
        step = &run.steps[run.at]
        if step.code == GRT_RELEASE:
            release(&slots[step.a])
        elif step.code == GRT_MOVE:
            move(&slots[step.out], &slots[step.a])
        elif step.code == GRT_SHARE:
            share(&slots[step.out], &slots[step.a])
        elif step.code == GRT_STOP:
            return DONE
        else:
            if run.fuel < 0 and refuel(run) != OK:
                return FAILED
            first = run.at
            if run.seconds != NULL:
                start = grt_now()
            binding = &run.bindings[step.node]
            if step.code == GRT_KERNEL:
                status = run_kernel(run, binding)
            elif step.code == GRT_ACTION:
                status = (<Action>binding.kernel).act(binding.call.inputs, binding.call.outputs, binding.dying)
                run.fuel -= ACTION_FUEL
            elif step.code == GRT_REFERENCE:
                status = DECLINE
            else:
                status = grt_run_scalars(run.steps, &run.at, slots, &run.fuel)
                run.at -= status == OK
            if status != OK:
                step = &run.steps[run.at]
                run.bindings[step.node].declines += 1
                if run_reference(run, step.node) != OK:
                    return FAILED
            if run.seconds != NULL:
                record(run, first, start)
        run.at += 1


cdef int execute(Run* run) noexcept nogil:
    cdef uint64_t mode = grt_flush_subnormals()
    run.at, run.next_signal_check, run.refuelled_at, run.has_asked_for_team = 0, 0, 0, False
    run.fuel = run.tank = SMALL_TANK
    cdef int status = interpret(run)
    if run.team != NULL:
        grt_return_team(run.team)
        run.team = NULL
    grt_set_float_mode(mode)
    return status


cdef void* zeroed(size_t size) except NULL:
    cdef char* memory = aligned_memory(size)
    if memory == NULL:
        raise MemoryError
    return memset(memory, 0, size)


@cython.final
cdef class Frame:
    """All that one run writes. A program keeps its idle frames, bound and laid out, for reuse."""

    cdef Run* run
    cdef int n_slots, n_nodes
    cdef list references, kernels
    cdef set device_nodes
    cdef object error

    def __cinit__(self, Program program):
        code = program.code
        self.run = <Run*>zeroed(sizeof(Run))
        init_arena(&self.run.arena)
        self.run.frame, self.run.steps = <void*>self, program.steps
        self.run.threads = program.threads
        self.run.slots = <Value*>zeroed(code.slot_count * sizeof(Value))
        self.n_slots = code.slot_count
        for slot, (dtype, value) in code.preset_slots.items():
            from_python(&self.run.slots[<int>slot], value, dtype)
        self.references = [node.reference for node in code.nodes]
        self.kernels = [node.kernel for node in code.nodes]
        self.device_nodes = code.device_nodes
        self.run.bindings = <Binding*>zeroed((len(code.nodes) + 1) * sizeof(Binding))
        for node in code.nodes:
            self.n_nodes += 1
            self.prepare(&self.run.bindings[self.n_nodes - 1], node, code.lasting_slots)

    cdef int prepare(self, Binding* binding, node, lasting) except -1:
        cdef Call* call = &binding.call
        cdef int i, n_inputs = len(node.inputs), n_outputs = len(node.outputs)
        cdef size_t state_bytes = 0
        if isinstance(node.kernel, Kernel):
            state_bytes = (node.kernel.state_bytes + 63) // 64 * 64
            binding.reads_values = node.kernel.reads_values & ~node.constant_inputs
            binding.takes_handles = getattr(node.kernel, "takes_handles", False)
        call.state = zeroed(
            state_bytes
            + n_inputs * (sizeof(Value) + sizeof(Value*))
            + n_outputs * (sizeof(Result) + sizeof(Output) + sizeof(Value*))
        )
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
        return 0

    def __dealloc__(self):
        cdef int i
        if self.run == NULL:
            return
        for i in range(self.n_slots):
            release(&self.run.slots[i])
        for i in range(self.n_nodes):
            free(self.run.bindings[i].call.state)
            free(self.run.bindings[i].call.table)
        self.stop_profiling()
        free(self.run.arena.base)
        free(self.run.scratch)
        free(self.run.bindings)
        free(self.run.slots)
        free(self.run)

    cdef int execute(self, double deadline) except -1:
        cdef int status
        self.run.deadline = deadline
        with nogil:
            status = execute(self.run)
        if status != DONE:
            totals.failed_runs += 1
            error, self.error = self.error, None
            raise error
        return 0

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
        self.numpy_dtype = dtype.numpy if dtype.itemsize and len(dims or ()) <= 64 else None
        self.rank = -1 if dims is None or self.numpy_dtype is None else len(dims)
        for axis in range(self.rank):
            self.dims[axis] = -1 if dims[axis] is None else dims[axis]

    cdef bint takes(self, object value) noexcept:
        if not cnp.PyArray_CheckExact(value) or (<cnp.ndarray>value).descr is not self.numpy_dtype:
            return False
        if not cnp.PyArray_ISCARRAY_RO(value) or self.rank not in (-1, cnp.PyArray_NDIM(value)):
            return False
        for axis in range(self.rank):
            if self.dims[axis] not in (-1, cnp.PyArray_DIM(value, axis)):
                return False
        return True


@cython.final
cdef class Program:
    """Immutable instructions, which any number of threads may run at once."""

    cdef readonly object code
    cdef readonly int64_t arena_bytes
    cdef public int64_t nodes_left_to_host
    cdef bint has_run
    cdef Step* steps
    cdef int threads
    cdef tuple feeds, fetches
    cdef list idle

    def __cinit__(self, code, feeds, fetches, int threads):
        self.code, self.feeds, self.fetches, self.idle = code, tuple(feeds), tuple(fetches), []
        self.threads = max(1, min(threads, <int>MOST_THREADS))
        self.steps = <Step*>zeroed(len(code.steps) * sizeof(Step))
        for i, step in enumerate(code.steps):
            self.steps[<int>i] = Step(step.code, step.out, step.a, step.b, step.c, step.node)

    def __dealloc__(self):
        free(self.steps)

    cdef list run_on(self, Frame frame, tuple values, double deadline):
        cdef Run* run = frame.run
        cdef Feed feed
        cdef list converted = None
        cdef int i
        for i in range(len(self.feeds)):
            feed, value = <Feed>self.feeds[i], values[i]
            if not feed.takes(value):
                value = feed.convert(value)
                if value is not values[i] and cnp.PyArray_Check(value) and value.base is None:
                    totals.bytes_converted += cnp.PyArray_NBYTES(value)
                converted = [converted, value]  # keeps it alive through the run
            borrow(&run.slots[feed.slot], value, feed.dtype)
        totals.session_runs += 1
        self.count_run()
        frame.execute(deadline)
        results = [None if slot is None else to_result(&run.slots[<int>slot]) for slot in self.fetches]
        self.settle(frame)
        return results

    cdef inline void count_run(self) noexcept:
        totals.first_runs += not self.has_run
        totals.nodes_left_to_host += self.nodes_left_to_host
        self.has_run = True

    cdef void settle(self, Frame frame) noexcept:
        settle_arena(&frame.run.arena)
        self.arena_bytes = frame.run.arena.capacity

    # A frame whose run failed is dropped, with all that its slots still hold.
    cdef list run(self, tuple values, double deadline):
        cdef Frame frame = self.idle.pop() if self.idle else Frame(self)
        results = self.run_on(frame, values, deadline)
        self.idle.append(frame)
        return results

    def profile(self, tuple values):
        """Run once. Gives (calls, seconds, declines) for each step, and (step, start, stop)s."""
        if len(values) != len(self.feeds):
            raise TypeError("one value is needed for each feed")
        cdef Frame frame = self.idle.pop() if self.idle else Frame(self)
        cdef Run* run = frame.run
        cdef int i, n_steps = len(self.code.steps)
        frame.start_profiling(n_steps)
        self.run_on(frame, values, INFINITY)
        totals = [
            (run.calls[i], run.seconds[i], run.bindings[self.steps[i].node].declines)
            for i in range(n_steps)
        ]
        events = [(e.step, e.start, e.stop) for e in run.events[: run.n_events]]
        frame.stop_profiling()
        self.idle.append(frame)
        return totals, events


cdef int run_on_values(object program, Value** inputs, Value** outputs) except -1:
    cdef Program self = program
    cdef Frame frame = self.idle.pop() if self.idle else Frame(self)
    cdef Value* slots = frame.run.slots
    cdef int i
    for i in range(len(self.feeds)):
        share(&slots[(<Feed>self.feeds[i]).slot], inputs[i])
    totals.eager_runs += 1
    self.count_run()
    frame.execute(INFINITY)
    for slot in self.fetches:
        if slot is not None:
            i = slot
            if not keep(outputs[0], &slots[i]):
                raise MemoryError
            release(&slots[i])
            outputs += 1
    self.settle(frame)
    self.idle.append(frame)
    return 0


@cython.final
cdef class Callable:
    """Runs fixed fetches from positional feeds, with no Python on the way to the kernels."""

    cdef Program program
    cdef Epoch epoch
    cdef int64_t checked_at
    cdef object source, pack

    def __init__(self, source, Epoch epoch not None, pack):
        self.source, self.epoch, self.pack, self.checked_at = source, epoch, pack, -1

    def __call__(self, *values, timeout=None):
        cdef int64_t now = self.epoch.value
        if now != self.checked_at:
            self.program = self.source.current_program()
            self.checked_at = now
        cdef Program program = self.program
        if len(values) != len(program.feeds):
            raise self.source.wrong_feed_count(len(values))
        cdef double start = grt_now(), deadline = INFINITY
        if timeout is not None:
            deadline = start + <double>self.source.checked_timeout(timeout)
        results = program.run(values, deadline)
        totals.add_latency(grt_now() - start)
        return results[0] if self.pack is None else self.pack(results)
