# Part of _kernels.pyx: runs independent branches of a program side by side.
#
# runtime/plan/fork_join.py puts forks in a program's steps, and shows their form. A branch is a task,
# with a Run and an arena of its own. It halts at any step that needs Python or the team, and the
# leader then takes all that is left in the plan's order. So errors are those of one thread.

import sys

cdef enum:
    # A kernel with more work than this is better shared by the team. The bytes bound the memory
    # that branches hold at once.
    MOST_BRANCH_WORK = 1 << 20
    MOST_BRANCH_KERNEL_BYTES = 1 << 20
    MOST_BRANCH_BYTES = 4 << 20
    # Forks are sought once runs have taken several times as long as that does.
    LEAST_WORK_TO_FORK = 2 * PARALLEL_WORK
    WORK_A_STEP_BEFORE_FORKING = 50000
    RUNS_BEFORE_FORKING = 3
    MOST_STEPS_TO_FORK = 20000  # which bounds the delay of the run that seeks them
    SIZE_CLASSES = 64

cdef double BRANCH_SECONDS = 0.004  # after which a branch pauses, for the leader to look around


cdef inline int64_t most_tasks(const Call* call) noexcept nogil:
    cdef int64_t most = 0
    cdef int phase
    for phase in range(call.phases):
        most = max(most, call.tasks[phase])
    return most


cdef double bytes_written(const Binding* binding) noexcept nogil:
    cdef double size = 0
    cdef int i
    for i in range(binding.call.n_outputs):
        if binding.call.results[i].view_of < 0:
            size += <double>binding.outputs[i].size * binding.outputs[i].itemsize
    return size


cdef bint suits_branch(const Binding* binding) noexcept nogil:
    if bytes_written(binding) + binding.call.shared_bytes > MOST_BRANCH_KERNEL_BYTES:
        return False
    return binding.call.work <= MOST_BRANCH_WORK or most_tasks(&binding.call) == 1


# To the kernel, a branch's thread is thread 0. Only the inputs in `dying` are the branch's alone.
cdef int run_kernel_in_branch(Run* branch, Binding* binding, uint64_t dying) noexcept nogil:
    cdef Watch* watches = binding.call.watches
    cdef int status = DECLINE
    binding.call.watches = branch.watches
    binding.dying, dying = dying, binding.dying
    if is_still_bound(binding) or rebind(branch, binding) == OK:
        if suits_branch(binding) and branch.arena.top < MOST_BRANCH_BYTES:
            status = run_kernel(branch, binding)
    binding.call.watches, binding.dying = watches, dying
    return status


cdef int run_branch(void* job, int phase, int64_t index, int thread) noexcept nogil:
    cdef Run* branch = (<Run**>job)[index]
    cdef int status = DONE
    branch.watches = branch.leaders_watches + thread
    branch.fuel = branch.tank = SMALL_TANK
    branch.refuelled_at = branch.next_signal_check = 0
    while branch.part and status == DONE:
        status = interpret(branch)
        if status == DONE:
            branch.part = branch.steps[branch.part].b
            branch.at = branch.part + 1
    return status == HALTED


cdef bint add_branches(Run* run, int count) noexcept nogil:
    cdef Run** branches = <Run**>realloc(run.branches, count * sizeof(Run*))
    cdef Run* branch
    if branches == NULL:
        return False
    run.branches = branches
    while run.n_branches < count:
        branch = <Run*>aligned_memory(sizeof(Run))
        if branch == NULL:
            return False
        memset(branch, 0, sizeof(Run))
        init_arena(&branch.arena)
        branch.slots, branch.bindings, branch.leaders_watches = run.slots, run.bindings, run.watches
        branch.threads = run.threads if HAS_FENCES else 1  # fences go round each thread's scratch
        branch.has_asked_for_team = True
        branches[run.n_branches] = branch
        run.n_branches += 1
    return True


cdef inline bint can_fork(Run* run, const Step* fork) noexcept nogil:
    if not has_team(run):
        return False
    await_turn_if_due(run, <int64_t>fork.b << 8)
    if not grt_may_have_followers(run.team):
        return False
    return fork.a <= run.n_branches or add_branches(run, fork.a)


cdef inline void end_rounds(Run* run) noexcept nogil:
    run.has_rounds_left = False
    take_back(&run.loans)


# Until each branch has ended, halted or paused.
cdef int run_round(Run* run, int count) noexcept nogil:
    cdef int i, left = 0, has_halted = 0
    if HAS_FENCES:  # which move the elements of slots that branches share
        for i in reversed(range(count)):
            has_halted |= run_branch(run.branches, 0, i, 0)
    else:
        has_halted = grt_run_tasks(run.team, run_branch, run.branches, 0, count, run.watches)
    for i in range(count):
        left += run.branches[i].part != 0
    if run.watches.is_stopped:
        return FAILED
    if left > 1 and not has_halted:
        return refuel(run)
    end_rounds(run)
    return DONE


cdef int run_fork(Run* run) noexcept nogil:
    cdef const Step* steps = run.steps
    cdef const Step* fork = &steps[run.at]
    cdef Run* branch
    cdef int32_t i, part = fork.c
    cdef int status = DONE
    cdef bint is_forked = can_fork(run, fork)
    run.has_rounds_left = is_forked
    if is_forked:
        for i in range(fork.a):
            branch = run.branches[i]
            branch.steps, branch.part, branch.deadline = steps, fork[1 + i].a, run.deadline
            branch.at = branch.part + 1
        for i in range(run.at + 1 + fork.a, part):
            lend(&run.slots[steps[i].a], &run.loans)
        run.branches_run += fork.a
        run.fuel -= fork.b
    while steps[part].c and status == DONE:
        run.at = part + 1
        if is_forked and steps[part].a >= 0:
            branch = run.branches[steps[part].a]
            while run.has_rounds_left and branch.part == part and status == DONE:
                status = run_round(run, fork.a)
            if branch.part == part:
                run.at = branch.at
            elif not 0 < branch.part < part:
                run.at = steps[part].c
        if status == DONE and run.at != steps[part].c:
            status = interpret(run)
        part = steps[part].c
    end_rounds(run)
    run.at = part + 1
    return status


# A `Measure` of fork_join.py, as the kernel was last bound.
cdef object measure(const Binding* binding):
    if binding.declines or (binding.is_bound and not suits_branch(binding)):
        return None
    if not binding.is_bound:
        return ()
    return binding.call.work, binding.call.phases, most_tasks(&binding.call), int(bytes_written(binding))


@cython.final
cdef class Forked:
    """A program's steps with forks, for each size of its feeds to within a factor of two."""

    cdef Step* steps[SIZE_CLASSES]
    cdef int64_t work_done[SIZE_CLASSES]  # -1 once forks have been sought

    def __dealloc__(self):
        for i in range(SIZE_CLASSES):
            free(self.steps[i])

    # After a run that had enough `work`.
    cdef int count(self, Program program, Run* run) except -1:
        cdef int i, size_class = program.size_class(run)
        cdef int64_t due = program.n_steps * <int64_t>WORK_A_STEP_BEFORE_FORKING
        if self.work_done[size_class] < 0:
            return 0
        self.work_done[size_class] += min(run.work, due // RUNS_BEFORE_FORKING + 1)
        if self.work_done[size_class] < due or sys.is_finalizing():  # which ends imports
            return 0
        self.work_done[size_class] = -1
        steps = [(s.code, s.out, s.a, s.b, s.c, s.node) for s in program.steps[: program.n_steps]]
        measures = [measure(&run.bindings[i]) for i in range(len(program.nodes))]
        with_forks = deferring.call("graphrt.runtime.plan.fork_join", "with_forks")
        steps = with_forks(program.code, steps, program.nodes, measures, program.threads)
        if steps is not None:
            self.steps[size_class] = new_steps(steps)
        return 0
