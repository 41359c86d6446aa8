# simd: fft_simd.c (float32 float64)
"""Lays a Fourier transform out as passes, and fills their tables. Threads play no part in it."""

from libc.math cimport M_PI_2, cos, sin
from libc.stdint cimport int32_t, int64_t
from libc.stdlib cimport calloc, free
from libc.string cimport memset

from graphrt.kernels.core.base cimport (
    FLOAT64, Call, byte_limit, must_stop, reserve_table, simd_level,
)
from graphrt.kernels.signal.factoring cimport (
    Split, best_split, find_radices, group_cycles, parts_of, size_for,
)
from graphrt.kernels.signal.passes cimport (
    BINS_PER_GROUP, COMPLEX, FIRST_SPARE, HALVE_FIRST, INPUT, OUTPUT, PACK, PLAIN,
    SECOND_SPARE, UNPACK, Factors, Fft, Job, Pass, Side, grt_fft_passes_for, room_of,
)

cdef enum:
    LONGEST_SIGNAL = 1 << 28
    LONGEST_LINE = 1 << 18  # each of whose elements takes two vectors of scratch memory


# A plan is laid out twice: first with no `tables`, to learn their size.
ctypedef struct Planner:
    Plan* plan
    int itemsize, lanes
    Call* call
    char* tables
    int64_t used
    bint has_failed


cdef bint plan_transform(Plan* plan, const Transform* transform, Call* call) noexcept nogil:
    cdef int itemsize = 8 if transform.dtype == FLOAT64 else 4, axis
    plan.runner = grt_fft_passes_for(simd_level(), transform.dtype)
    cdef Planner planner = Planner(plan, itemsize, plan.runner.lanes, call, NULL, 0, False)
    for axis in range(transform.rank):
        if transform.lengths[axis] > LONGEST_SIGNAL:
            return False
    lay_out(&planner, transform)
    if planner.has_failed or reserve_table(call, planner.used + 64) == NULL:
        return False
    planner.tables = aligned(memset(call.table, 0, planner.used + 64))
    lay_out(&planner, transform)
    return not planner.has_failed


cdef int64_t count_groups(const Plan* plan, int position, int64_t signals) noexcept nogil:
    cdef const Pass* step = &plan.passes[position]
    cdef int64_t blocks = signals * step.counts[0] * step.counts[1]
    if not step.columns:
        return parts_of(blocks, plan.runner.lanes)
    return blocks * parts_of(step.columns, plan.runner.lanes if step.fft.size else BINS_PER_GROUP)


cdef int64_t place_spares(const Plan* plan, int64_t signals, char* memory, Job* job) noexcept nogil:
    cdef int64_t first = parts_of(signals * plan.spare_bytes[0], 64) * 64
    if job != NULL:
        job.buffers[<int>FIRST_SPARE], job.buffers[<int>SECOND_SPARE] = memory, memory + first
    return first + signals * plan.spare_bytes[1]


cdef void run_passes(const Plan* plan, const Job* job) noexcept nogil:
    cdef int position
    for position in range(plan.count):
        plan.runner.run(&plan.passes[position], job, 0, count_groups(plan, position, job.count))


cdef void lay_out(Planner* planner, const Transform* transform) noexcept nogil:
    cdef Plan* plan = planner.plan
    cdef Pass* step
    cdef int position
    planner.used = plan.count = plan.work = plan.scratch_bytes = 0
    plan.spare_bytes[0] = plan.spare_bytes[1] = 0
    add_axes(planner, transform)
    for position in range(plan.count):
        step = &plan.passes[position]
        plan.work += count_groups(plan, position, transform.signals) * <int64_t>(
            group_cycles(step.fft.length) if step.fft.size else BINS_PER_GROUP
        )
        plan.scratch_bytes = max(
            plan.scratch_bytes, 4 * room_of(step, planner.lanes) * planner.lanes * planner.itemsize
        )


# The last axis comes first, but for an inverse real transform, which must end with it.
# Rows and planes that are only padding are left out until the pass that crosses them.
cdef void add_axes(Planner* planner, const Transform* transform) noexcept nogil:
    cdef int64_t[3] lengths = [1, 1, 1], sizes = [1, 1, 1], held, filled
    cdef int axis, turn, rank = transform.rank
    for axis in range(rank):
        lengths[3 - rank + axis] = transform.lengths[axis]
        sizes[3 - rank + axis] = transform.sizes[axis]
    cdef bint ends_real = transform.is_real and transform.is_inverse
    cdef int64_t bins = lengths[2] // 2 + 1 if transform.is_real else lengths[2]
    held = lengths
    held[2] = min(bins, sizes[2]) if ends_real else bins
    for axis in range(3):
        filled[axis] = min(sizes[axis], held[axis] if ends_real else lengths[axis])
    cdef Side source = dense(INPUT, transform.source_form, sizes[0], sizes[1], sizes[2])
    cdef int64_t written = lengths[2] if ends_real else bins
    cdef Side target = dense(OUTPUT, transform.target_form, held[0], held[1], written)
    cdef Side middle = target, following
    source.steps[0], source.window = transform.source_step, transform.window
    if rank > 1 and target.form != COMPLEX:
        middle = spare(planner, FIRST_SPARE, held[0], held[1], held[2])
    for turn in range(rank):
        axis = 2 - (turn + ends_real) % rank
        following = target if turn == rank - 1 else middle
        source.conjugates = following.conjugates = transform.is_inverse
        following.scale = 1.0 / lengths[axis] if transform.is_inverse else 1
        if axis == 2:
            source.limit = filled[2] * width_of(source.form)
            add_last_axis(planner, transform, source, following, filled)
        else:
            add_columns(planner, source, following, axis, lengths[axis], filled)
        source, filled[axis] = middle, held[axis]


cdef inline int width_of(int form) noexcept nogil:
    return 2 if form == COMPLEX else 1


cdef Side dense(int buffer, int form, int64_t planes, int64_t rows, int64_t columns) noexcept nogil:
    cdef Side side
    memset(&side, 0, sizeof(Side))
    side.buffer, side.form, side.scale, side.limit = buffer, form, 1, columns * width_of(form)
    side.steps = [planes * rows * side.limit, rows * side.limit, side.limit]
    return side


cdef Side spare(
    Planner* planner, int buffer, int64_t planes, int64_t rows, int64_t columns
) noexcept nogil:
    cdef int64_t* size = &planner.plan.spare_bytes[buffer - FIRST_SPARE]
    size[0] = max(size[0], 2 * planes * rows * columns * planner.itemsize)
    return dense(buffer, COMPLEX, planes, rows, columns)


cdef Pass* add_pass(Planner* planner, Side source, Side target, int64_t columns) noexcept nogil:
    cdef Pass* step = <Pass*>memset(&planner.plan.passes[planner.plan.count], 0, sizeof(Pass))
    planner.plan.count += 1
    step.source, step.target, step.columns = source, target, columns
    step.counts[0] = step.counts[1] = 1
    return step


# Along axis 0 or 1 of three. By the turn of axis 0, the other two are dense.
cdef void add_columns(
    Planner* planner, Side source, Side target, int axis, int64_t length, const int64_t* filled
) noexcept nogil:
    source.pitch = source.steps[axis + 1] // width_of(source.form)
    target.pitch = target.steps[axis + 1] // width_of(target.form)
    source.limit, target.limit = filled[axis] * source.steps[axis + 1], target.steps[axis]
    cdef Pass* step = add_pass(planner, source, target, filled[2] * (1 if axis else filled[1]))
    step.counts[0] = filled[0] if axis else 1
    set_fft(planner, &step.fft, length)


cdef void add_last_axis(
    Planner* planner, const Transform* transform, Side source, Side target, const int64_t* filled
) noexcept nogil:
    cdef int64_t length = transform.lengths[transform.rank - 1], k
    cdef int packing = PLAIN
    cdef Factors turns = Factors(NULL, NULL)
    if transform.is_real and transform.is_inverse:
        packing, target.scale = HALVE_FIRST if length % 2 else PACK, 2 * target.scale
    elif transform.is_real and length % 2 == 0:
        packing = UNPACK
    if packing in (PACK, UNPACK):
        length //= 2
        source.form = COMPLEX
        target.form = COMPLEX if packing == PACK else target.form
        turns = new_factors(planner, length // 2 + 1)
        for k in range(length // 2 + 1 if turns.re else 0):
            if not set_root(planner, turns, k, 2 * k + length, 4 * length, 0.5):
                break
    if transform.rank == 1 and transform.bank == NULL:
        if add_split(planner, source, target, length, transform.signals, packing, turns):
            return
    if transform.bank != NULL:
        target.steps[0] = transform.bank.columns
    cdef Pass* step = add_pass(planner, source, target, 0)
    step.counts[0], step.counts[1] = filled[0], filled[1]
    step.packing, step.turns, step.bank = packing, turns, transform.bank
    set_fft(planner, &step.fft, length)


# Transforms each signal by itself, as a matrix, if that is faster than one in each lane.
cdef bint add_split(
    Planner* planner, Side source, Side target, int64_t length, int64_t signals, int packing,
    Factors turns,
) noexcept nogil:
    cdef int64_t size = size_for(length)
    cdef Split split = best_split(length, planner.lanes), padded = best_split(size, planner.lanes)
    if 2.5 * padded.cycles < split.cycles:
        split = Split(padded.rows, 2.5 * padded.cycles)
    else:
        size = length
    if packing in (PACK, UNPACK):
        split.cycles += 8.0 * length / planner.lanes
    if signals * split.cycles >= parts_of(signals, planner.lanes) * group_cycles(length):
        return False
    cdef Side first = spare(planner, FIRST_SPARE, 1, 1, size), middle = first, last = target
    cdef Pass* step
    if packing == PACK:
        middle = spare(planner, SECOND_SPARE, 1, 1, length)
        add_packing(planner, source, middle, length, packing, turns)
        source = middle
    elif packing == UNPACK:
        last = first
        last.limit = 2 * length
    if size == length:
        step = add_matrix(planner, source, first, last, size, split.rows)
    else:
        middle = first
        set_chirp(planner, &source.factors, &middle.factors, length, size)
        middle.conjugates, last.conjugates, last.factors = True, not last.conjugates, source.factors
        step = add_matrix(planner, source, first, middle, size, split.rows)
        add_matrix(planner, first, spare(planner, SECOND_SPARE, 1, 1, size), last, size, split.rows)
    step.packing = HALVE_FIRST if packing == HALVE_FIRST else PLAIN
    if packing == UNPACK:
        first.limit = 2 * length
        add_packing(planner, first, target, length, packing, turns)
    return True


cdef void add_packing(
    Planner* planner, Side source, Side target, int64_t length, int packing, Factors turns
) noexcept nogil:
    cdef Pass* step = add_pass(planner, source, target, length // 2 + 1)
    step.fft.length, step.packing, step.turns = length, packing, turns


# The two passes of the four-step algorithm. It gives the first.
cdef Pass* add_matrix(
    Planner* planner, Side source, Side middle, Side target, int64_t size, int64_t rows
) noexcept nogil:
    cdef int64_t columns = size // rows, lanes = planner.lanes, i
    cdef int64_t coarse = parts_of(columns, lanes) * rows
    source.pitch, middle.pitch, target.pitch = columns, rows, rows
    cdef Pass* step = add_pass(planner, source, middle, columns)
    set_fft(planner, &step.fft, rows)
    step.coarse, step.fine = new_factors(planner, coarse), new_factors(planner, rows * lanes)
    for i in range(coarse if step.fine.re else 0):
        if not set_root(planner, step.coarse, i, i // rows * lanes * (i % rows), size, 1):
            break
    for i in range(rows * lanes if step.fine.re else 0):
        set_root(planner, step.fine, i, i // lanes * (i % lanes), size, 1)
    set_fft(planner, &add_pass(planner, middle, target, rows).fft, columns)
    return step


cdef void set_fft(Planner* planner, Fft* fft, int64_t length) noexcept nogil:
    cdef int64_t size = size_for(length), count = 1, span = size, i
    cdef int stage
    fft.length, fft.size, fft.stages = length, size, find_radices(size, fft.radices)
    planner.has_failed |= size > LONGEST_LINE
    if size != length:
        set_chirp(planner, &fft.chirp, &fft.filter, length, size)
    fft.roots = new_factors(planner, size)
    fft.order = <int32_t*>take(planner, (size + planner.lanes + 1) * sizeof(int32_t))
    if fft.order == NULL:
        return
    for i in range(size):
        set_root(planner, fft.roots, i, i, size, 1)
    for stage in reversed(range(fft.stages)):  # the digits of each index, reversed
        span //= fft.radices[stage]
        for i in range(count, count * fft.radices[stage]):
            fft.order[i] = fft.order[i - count] + span
        count *= fft.radices[stage]
    for i in range(size, size + planner.lanes + 1):
        fft.order[i] = i


# Bluestein's factors. The filter is the spectrum of the chirp's conjugate, worked out in float64.
cdef void set_chirp(
    Planner* planner, Factors* chirp, Factors* filter, int64_t length, int64_t size
) noexcept nogil:
    chirp[0], filter[0] = new_factors(planner, length), new_factors(planner, size)
    if filter.re == NULL:
        return
    cdef Transform transform = Transform(
        FLOAT64, 1, False, False, COMPLEX, COMPLEX, 1, 0, [size, 0, 0], [size, 0, 0], NULL, NULL
    )
    cdef Call call = planner.call[0]
    cdef Plan plan
    cdef char* memory = NULL
    cdef int64_t room
    call.table = NULL
    if plan_transform(&plan, &transform, &call) and 16 * size <= byte_limit():
        room = plan.scratch_bytes + 16 * size + place_spares(&plan, 1, NULL, NULL)
        memory = <char*>calloc(1, room + 64)
    planner.has_failed |= memory == NULL or not fill_chirp(
        planner, &plan, aligned(memory), chirp[0], filter[0], length, size
    )
    free(memory)
    free(call.table)


cdef bint fill_chirp(
    Planner* planner, const Plan* plan, char* memory, Factors chirp, Factors filter,
    int64_t length, int64_t size,
) noexcept nogil:
    cdef double complex* values = <double complex*>(memory + plan.scratch_bytes)
    cdef double complex value
    cdef int64_t k
    cdef Job job
    for k in range(length):
        value = root(k * k, 2 * length)
        values[k] = values[(size - k) % size] = value
        if not set_factor(planner, chirp, k, value):
            return False
    memset(&job, 0, sizeof(Job))
    job.buffers[<int>INPUT] = job.buffers[<int>OUTPUT] = <char*>values
    job.count, job.scratch, job.watch = 1, memory, planner.call.watches
    place_spares(plan, 1, <char*>(values + size), &job)
    run_passes(plan, &job)
    for k in range(size):  # the chirp is even, so this is the conjugate of its conjugate's
        if not set_factor(planner, filter, k, values[k] * (1.0 / size)):
            return False
    return True


cdef inline char* aligned(void* memory) noexcept nogil:
    return <char*>((<size_t>memory + 63) // 64 * 64)


# Zeros from the tables. NULL while those are only being measured, or after a failure.
cdef void* take(Planner* planner, int64_t size) noexcept nogil:
    cdef int64_t start = planner.used
    planner.used += parts_of(size, 64) * 64
    return NULL if planner.tables == NULL or planner.has_failed else planner.tables + start


cdef Factors new_factors(Planner* planner, int64_t count) noexcept nogil:
    cdef int64_t size = (count + planner.lanes) * planner.itemsize
    return Factors(take(planner, size), take(planner, size))


# False if the run must stop.
cdef bint set_factor(
    Planner* planner, Factors factors, int64_t at, double complex value
) noexcept nogil:
    if planner.itemsize == 8:
        (<double*>factors.re)[at], (<double*>factors.im)[at] = value.real, value.imag
    else:
        (<float*>factors.re)[at], (<float*>factors.im)[at] = <float>value.real, <float>value.imag
    planner.has_failed |= must_stop(planner.call.watches, 50)
    return not planner.has_failed


cdef inline bint set_root(
    Planner* planner, Factors factors, int64_t at, int64_t power, int64_t order, double scale
) noexcept nogil:
    return set_factor(planner, factors, at, root(power, order) * scale)


# exp(-2 pi i power / order), from the nearest quarter turn, so that those are exact.
cdef double complex root(int64_t power, int64_t order) noexcept nogil:
    cdef int64_t fourfold = 4 * (power % order), quarters = (fourfold + order // 2) // order
    cdef double angle = M_PI_2 * (fourfold - quarters * order) / order
    cdef double complex value
    value.real, value.imag = cos(angle), -sin(angle)
    if quarters & 1:
        value.real, value.imag = value.imag, -value.real
    return -value if quarters & 2 else value
