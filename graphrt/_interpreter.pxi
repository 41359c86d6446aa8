# Part of _kernels.pyx: the loop that runs a program's steps, without the GIL.

cdef enum:
    # The clock is read when the fuel runs out. A jump burns 1; a kernel 1 more each 256 cycles.
    # Actions tell no cost, so the tank starts small, and grows only while it empties quickly.
    SMALL_TANK = 1 << 7
    FULL_TANK = 1 << 13
    ACTION_FUEL = 32
    # The cycles of shared kernels past which a run awaits its turn. A shorter one is cheaper run than queued.
    WORK_OUT_OF_TURN = 1 << 18
    MOST_EVENTS = 100000
    MOST_FETCHED_VALUES = 4
    MOST_FETCHED_BYTES = 4096
    # How `interpret` ends.
    DONE = 0
    FAILED = 2
    HALTED = 3  # a branch, at a step that is the leader's
    PAUSED = 4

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
    int64_t fuel, tank, work_before_turn
    int64_t work  # of the kernels that a branch could take
    double deadline, next_signal_check, refuelled_at
    void* frame
    double* seconds  # for each step, when profiling
    int64_t* calls
    Event* events
    int n_events
    int threads
    bint has_default_threads, has_asked_for_team
    uint64_t callers_float_mode
    grt_team* team
    char* scratch  # outside the arena, so that each thread's part stays in its own cache
    int64_t scratch_stride
    int64_t scratch_used  # of that stride, in this run
    int64_t table_bytes
    Watch* watches
    Run** branches
    int n_branches
    int64_t branches_run
    bint has_rounds_left  # of the fork under way
    Buffer* loans
    # Only a branch has these: see _fork_join.pxi.
    Watch* leaders_watches
    int32_t part  # that is under way, or 0 after the last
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
    if binding.task_work and must_stop(&binding.call.watches[thread], binding.task_work):
        return DECLINE
    if thread and binding.call.n_outputs:
        grt_prefetch(binding.call.outputs[0], sizeof(Value))
        fetch_values(binding.call.inputs, binding.call.n_inputs, False)
    return (<Kernel>binding.kernel).run(&binding.call, &task)


# Small work stays on this thread: a team is called up by the first kernel that can use one.
cdef inline bint has_team(Run* run) noexcept nogil:
    if not run.has_asked_for_team:
        run.team = grt_take_team(run.threads, run.has_default_threads)
        run.has_asked_for_team = True
    return run.team != NULL


cdef inline void return_team(Run* run) noexcept nogil:
    if run.team != NULL:
        grt_return_team(run.team)
    run.team, run.has_asked_for_team = NULL, False


cdef inline void await_turn_if_due(Run* run, int64_t work) noexcept nogil:
    if run.work_before_turn >= 0:
        run.work_before_turn -= work
        if run.work_before_turn < 0 and has_team(run):
            grt_await_turn(run.team, run.deadline)


cdef bint use_scratch(Run* run, int64_t size) noexcept nogil:
    run.scratch_used = size
    if size <= run.scratch_stride:
        return True
    give_back(run.scratch, run.threads * run.scratch_stride)
    run.scratch = NULL if size >> 54 else aligned_memory(run.threads * size)
    run.scratch_used = run.scratch_stride = size if run.scratch != NULL else 0
    return run.scratch != NULL


cdef int rebind(Run* run, Binding* binding) noexcept nogil:
    run.table_bytes -= binding.call.table_bytes
    cdef int status = bind(binding)
    run.table_bytes += binding.call.table_bytes
    return status


cdef inline int run_kernel(Run* run, Binding* binding) noexcept nogil:
    cdef Call* call = &binding.call
    cdef Buffer* workspace = NULL
    cdef int64_t index, task_work
    cdef int phase, status = OK
    if not is_still_bound(binding) and rebind(run, binding) != OK:
        return DECLINE
    cdef bint is_parallel = call.work >= PARALLEL_WORK and call.threads > 1
    if is_parallel:
        await_turn_if_due(run, call.work)
    if not place_outputs(binding, &run.arena):
        return DECLINE
    if call.scratch_bytes > run.scratch_used and not use_scratch(run, call.scratch_bytes):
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
    raise_fences(binding)
    cdef Watch* watch = watch_of(call, 0)
    for phase in range(call.phases):
        task_work = 0 if watch == NULL else 1 + call.work // max(call.tasks[phase], 1)
        if binding.task_work != task_work:
            binding.task_work = task_work
        if is_parallel and call.tasks[phase] > 1 and has_team(run):
            status = grt_run_tasks(run.team, run_task, binding, phase, call.tasks[phase], watch)
        else:
            for index in range(call.tasks[phase]):
                status |= run_task(binding, phase, index, 0)
        if watch != NULL and watch.leader.is_stopped:
            status = DECLINE
        if status != OK:
            break
    lower_fences(binding)
    if binding.gives_strings and status == OK:
        status = hold_texts(call)
    if is_parallel and run.team != NULL:
        fetch_values(call.outputs, call.n_outputs, False)
    if workspace != NULL:
        free_buffer(workspace)
    run.fuel -= 8 + (call.work >> 8)
    if call.work <= MOST_BRANCH_WORK or call.tasks[0] == 1:
        run.work += call.work
    return status


ctypedef int (*PythonCall)(Run* run, int argument) noexcept nogil


# Python may run anyone's code, such as a signal handler, so it gets the caller's mode back.
cdef int enter_python(Run* run, PythonCall call, int argument) noexcept nogil:
    while PyGILState_GetThisThreadState() == NULL:  # a daemon thread, and the interpreter is gone
        pause()
    grt_set_float_mode(run.callers_float_mode)
    cdef int status = call(run, argument)
    run.callers_float_mode = grt_use_standard_mode(True)
    return status


cdef extern from *:
    """static _Thread_local double grt_reference_deadline = INFINITY;"""
    double reference_deadline "grt_reference_deadline"  # of the run whose reference is under way


cdef int run_reference(Run* run, int index) noexcept with gil:
    cdef Frame frame = <Frame>run.frame
    cdef Binding* binding = &run.bindings[index]
    cdef Call* call = &binding.call
    global reference_deadline
    cdef double outer_deadline = reference_deadline
    run.fuel, reference_deadline = -1, run.deadline
    try:
        node = frame.nodes[index]
        if run.steps[run.at].code != GRT_REFERENCE:
            totals.count(STEPS_DECLINED, 1)
        elif not node.is_on_device:
            totals.count(STEPS_WITHOUT_KERNEL, 1)
        if frame.fed is not None and node.borrows:
            outputs = call_on_loan(node.reference, call.inputs, call.n_inputs, frame)
        else:
            outputs = node.reference([to_view(call.inputs[i]) for i in range(call.n_inputs)])
        for i in range(call.n_outputs):
            from_python(call.outputs[i], outputs[i], binding.outputs[i].dtype)
        PyErr_CheckSignals()
    except BaseException as error:
        frame.error = error
        return FAILED
    finally:
        reference_deadline = outer_deadline
    return OK


cdef object cancellation_check = None


def set_cancellation_check(check):
    """Have long runs call `check` whenever they look for signals. It ends one by raising."""
    global cancellation_check
    cancellation_check = check


cdef int raise_if_interrupted(bint is_late) except -1:
    PyErr_CheckSignals()
    if cancellation_check is not None:
        cancellation_check()
    if is_late:
        raise DeadlineExceededError(
            "the run did not finish within its timeout.",
            "allow it longer, or check that its loops end.",
        )
    return 0


def check_run():
    """For a long reference to call now and then. Raises if the run that it is part of must stop."""
    raise_if_interrupted(grt_now() >= reference_deadline)


cdef int check_interruptions(Run* run, int is_late) noexcept with gil:
    try:
        raise_if_interrupted(is_late)
    except BaseException as error:
        (<Frame>run.frame).error = error
        return FAILED
    return OK


cdef int refuel(Run* run) noexcept nogil:
    cdef double now = grt_now()
    cdef bint was_quick = now - run.refuelled_at < SLOW_TANK_SECONDS
    run.tank = min(4 * run.tank, <int64_t>FULL_TANK) if was_quick else <int64_t>SMALL_TANK
    run.fuel, run.refuelled_at = run.tank, now
    if run.leaders_watches == NULL:
        return check_if_due(run, now)
    if run.next_signal_check == 0:
        run.next_signal_check = min(now + BRANCH_SECONDS, run.deadline)
    return OK if now < run.next_signal_check else PAUSED


cdef int check_if_due(Run* run, double now) noexcept nogil:
    if run.next_signal_check == 0:
        run.next_signal_check = now + SIGNAL_INTERVAL
    if now < run.deadline and now < run.next_signal_check:
        return OK
    run.next_signal_check = now + SIGNAL_INTERVAL
    return enter_python(run, check_interruptions, now >= run.deadline)


# The leader's watch calls this in the middle of a kernel.
cdef int look_around(void* argument) noexcept nogil:
    cdef Run* run = <Run*>argument
    if run.team != NULL:
        grt_step_out(run.team)
    cdef int status = check_if_due(run, grt_now())
    if run.team != NULL:
        grt_step_in(run.team)
    return status


cdef inline void record(Run* run, int32_t step, double start) noexcept nogil:
    cdef double stop = grt_now()
    run.seconds[step] += stop - start
    run.calls[step] += 1
    if run.n_events < MOST_EVENTS:
        run.events[run.n_events] = Event(step, start, stop)
        run.n_events += 1


# Up to the next Stop.
cdef int interpret(Run* run) noexcept nogil:
    cdef Value* slots = run.slots
    cdef const Step* step
    cdef Binding* binding
    cdef int32_t first
    cdef double start = 0
    cdef bint is_branch = run.leaders_watches != NULL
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
            if run.fuel < 0:
                status = refuel(run)
                if status != OK:
                    return status
            first = run.at
            if run.seconds != NULL:
                start = grt_now()
            binding = &run.bindings[step.node]
            if step.code == GRT_KERNEL:
                if is_branch:
                    status = run_kernel_in_branch(run, binding, step.a)
                else:
                    status = run_kernel(run, binding)
            elif step.code == GRT_ACTION:
                if is_branch and step.b:
                    return HALTED
                status = (<Action>binding.kernel).act(binding.call.inputs, binding.call.outputs, binding.dying)
                run.fuel -= ACTION_FUEL
            elif step.code == GRT_REFERENCE:
                status = DECLINE
            else:
                status = grt_run_scalars(run.steps, &run.at, slots, &run.fuel)
                run.at -= status == OK
            if status != OK:
                if is_branch:
                    return HALTED
                if run.watches.is_stopped:
                    return FAILED
                step = &run.steps[run.at]
                run.bindings[step.node].declines += 1
                end_rounds(run)
                return_team(run)  # Python may wait for anything, or start a run of its own
                if enter_python(run, run_reference, step.node) != OK:
                    return FAILED
            if run.seconds != NULL:
                record(run, first, start)
        run.at += 1


cdef int execute(Run* run) noexcept nogil:
    run.callers_float_mode = grt_use_standard_mode(True)
    run.at, run.next_signal_check, run.refuelled_at = 0, 0, 0
    run.fuel = run.tank = SMALL_TANK
    run.scratch_used, run.work_before_turn = 0, WORK_OUT_OF_TURN
    run.work = 0
    cdef int status = interpret(run)
    while status == DONE and run.steps[run.at].out:
        status = run_fork(run) or interpret(run)
    if status == DONE and run.deadline != INFINITY and grt_now() >= run.deadline:
        status = enter_python(run, check_interruptions, True)
    return_team(run)
    grt_set_float_mode(run.callers_float_mode)
    return status
