# simd: boxes_simd.c
"""Non-maximum suppression in float32. A box without a finite area declines.

Boxes are taken by falling score, and only about as many are sorted as are looked at.
"""

from libc.float cimport FLT_MAX
from libc.math cimport INFINITY, fabsf, isfinite
from libc.stdint cimport int32_t, int64_t, uint64_t
from libc.stdlib cimport qsort
from libc.string cimport memset

from graphrt.kernels.core.base cimport (
    DECLINE, OK, Call, Kernel, Span, Task, Value, Watch, int_at, must_stop, reserve_table,
    set_result, share_work, simd_level, span_of,
)
from graphrt.kernels.core.checks cimport same_dims, set_checked_result
from graphrt.kernels.sorting.sorts cimport Order, Ranking, Row, find_first, make_row, selection_bytes


cdef extern from "sorting/boxes_simd.h" nogil:
    enum:
        GROUP "GRT_BOX_GROUP"

    ctypedef struct Box "grt_box":
        float top, left, bottom, right, area

    ctypedef struct Group "grt_box_group":
        float[GROUP] top, left, bottom, right, area, score, lowered
        int32_t[GROUP] index

    ctypedef struct Boxes "grt_box_table":
        bint (*overlaps)(Box, const Group*, int64_t, float) noexcept nogil
        void (*lower)(Box, Group*, int64_t, float) noexcept nogil
        int64_t (*find_best)(const Group*, int64_t, float, float*) noexcept nogil

    const Boxes* grt_boxes_for(int level)


cdef enum:
    MOST_SCORES = 1 << 30


cdef const Boxes* box_loops = grt_boxes_for(simd_level())
cdef Order falling = Order(4, False, 0, <uint64_t>0x7F800000 << 32)


# The scores above `floor`, best first. Those in `order` are ranked, and each refill ranks many more.
ctypedef struct Queue:
    const float* scores
    int64_t count, asked, ranked, taken
    float floor
    int32_t* order
    char* memory
    Watch* watch


cdef inline int64_t queue_bytes(int64_t count) noexcept nogil:
    return selection_bytes(count, 4) + (count + 16) // 16 * 64


cdef inline Queue make_queue(
    const float* scores, int64_t count, float floor, int64_t wanted, char* memory, Watch* watch
) noexcept nogil:
    cdef int32_t* order = <int32_t*>(memory + selection_bytes(count, 4))
    cdef Queue queue = Queue(scores, count, 0, 0, 0, floor, order, memory, watch)
    refill(&queue, 2 * wanted + 56)
    return queue


cdef void refill(Queue* queue, int64_t asked) noexcept nogil:
    cdef Row row = make_row(&falling, queue.scores, queue.count, queue.memory)
    cdef Ranking to = Ranking(NULL, <char*>queue.order, 4, NULL)
    queue.asked = min(asked, queue.count)
    queue.ranked = find_first(row, queue.asked, &queue.floor, to, queue.watch) if queue.count else 0


# The index of the next, or -1.
cdef inline int64_t peek(Queue* queue) noexcept nogil:
    if queue.taken == queue.asked < queue.count:
        refill(queue, 6 * queue.asked)
    if queue.taken < queue.ranked and queue.scores[queue.order[queue.taken]] > queue.floor:
        return queue.order[queue.taken]
    return -1


cdef inline Box box_at(const float* corners) noexcept nogil:
    cdef Box box
    box.top, box.bottom = min(corners[0], corners[2]), max(corners[0], corners[2])
    box.left, box.right = min(corners[1], corners[3]), max(corners[1], corners[3])
    # From the corners themselves, since min and max can hide a NaN.
    box.area = fabsf((corners[2] - corners[0]) * (corners[3] - corners[1]))
    return box


cdef inline Group* put(Group* groups, int64_t place, Box box) noexcept nogil:
    cdef Group* group = groups + place // GROUP
    place %= GROUP
    if place == 0:
        memset(group, 0, sizeof(Group))
    group.top[place], group.bottom[place] = box.top, box.bottom
    group.left[place], group.right[place], group.area[place] = box.left, box.right, box.area
    return group


cdef enum Verdict:
    KEPT, DROPPED, REFUSED


# Adds a box to the `count` that are kept, unless it overlaps one of them.
cdef inline Verdict offer(
    const float* corners, Group* kept, int64_t count, float overlap, Watch* watch
) noexcept nogil:
    cdef Box box = box_at(corners)
    if not isfinite(box.area) or must_stop(watch, 50 + count):
        return REFUSED
    if box_loops.overlaps(box, kept, count, overlap):
        return DROPPED
    put(kept, count, box)
    return KEPT


ctypedef struct Choice:
    int32_t index
    float score


# Each gives the number chosen, or -1 to decline.
cdef int64_t suppress(
    Queue* queue, const float* boxes, int64_t most, float overlap, Group* kept, Choice* chosen
) noexcept nogil:
    cdef int64_t index, count = 0
    cdef Verdict verdict
    while count < most and (index := peek(queue)) >= 0:
        queue.taken += 1
        verdict = offer(boxes + 4 * index, kept, count, overlap, queue.watch)
        if verdict == REFUSED:
            return -1
        chosen[count] = Choice(<int32_t>index, queue.scores[index])
        count += verdict == KEPT
    return count


# Boxes join `waiting` a group at a time, once their own score could beat the best that is there.
cdef int64_t suppress_softly(
    Queue* queue, const float* boxes, int64_t most, float scale, Group* waiting, Choice* chosen
) noexcept nogil:
    cdef int64_t index, place, earlier, count = 0, groups = 0
    cdef float best, bar
    cdef Group* group
    while count < most:
        place = box_loops.find_best(waiting, groups, queue.floor, &best)
        earlier, bar = groups, best
        while (index := peek(queue)) >= 0 and queue.scores[index] >= bar:
            if not admit(queue, boxes, waiting + groups, chosen, count, scale):
                return -1
            box_loops.find_best(waiting + groups, 1, queue.floor, &best)
            groups, bar = groups + 1, max(bar, best)
        if groups > earlier:
            place = box_loops.find_best(waiting, groups, queue.floor, &best)
        if place < 0:
            break
        if must_stop(queue.watch, 100 * groups):
            return -1
        group, place = waiting + place // GROUP, place % GROUP
        chosen[count], group.lowered[place] = Choice(group.index[place], group.lowered[place]), -INFINITY
        box_loops.lower(box_at(boxes + 4 * <int64_t>group.index[place]), waiting, groups, scale)
        count += 1
    return count


# Fills a group from the queue, with scores that the boxes chosen so far have lowered.
cdef bint admit(
    Queue* queue, const float* boxes, Group* group, const Choice* chosen, int64_t count, float scale
) noexcept nogil:
    cdef int64_t index, place
    cdef Box box
    for place in range(GROUP):
        if (index := peek(queue)) < 0:
            group.lowered[place] = -INFINITY
            continue
        queue.taken += 1
        box = box_at(boxes + 4 * index)
        if not isfinite(box.area):
            return False
        put(group, place, box).index[place] = <int32_t>index
        group.score[place] = group.lowered[place] = queue.scores[index]
    for place in range(count):
        box_loops.lower(box_at(boxes + 4 * <int64_t>chosen[place].index), group, 1, scale)
    return not must_stop(queue.watch, 100 * count)


cdef inline float float_or(const Call* call, int position, float otherwise) noexcept nogil:
    return (<const float*>call.inputs[position].data)[0] if position < call.n_inputs else otherwise


cdef bint has_scalar_settings(const Call* call) noexcept nogil:
    cdef int position
    for position in range(2, call.n_inputs):
        if call.inputs[position].rank != 0:
            return False
    return True


cdef class NonMaxSuppression(Kernel):
    """Inputs: boxes, scores, max_output_size, and perhaps iou_threshold, score_threshold and sigma.

    Outputs: the indices, perhaps their scores, and if there are several outputs their number.
    `bind` does the work, since it decides the shapes, and leaves its choices at the table's start.
    """

    cdef float overlap
    cdef bint pads

    def __init__(self, float overlap, bint pads):
        self.state_bytes, self.reads_values = sizeof(int64_t), 0b111111
        self.overlap, self.pads = overlap, pads

    cdef int bind(self, Call* call) noexcept nogil:
        cdef const Value* boxes = call.inputs[0]
        cdef const Value* scores = call.inputs[1]
        cdef int64_t count = scores.size
        cdef int output
        if boxes.rank != 2 or scores.rank != 1 or boxes.dims[0] != count or boxes.dims[1] != 4:
            return DECLINE
        if not has_scalar_settings(call):
            return DECLINE
        cdef int64_t limit = int_at(call.inputs[2], 0), most = min(limit, count)
        cdef float overlap = float_or(call, 3, self.overlap), sigma = float_or(call, 5, 0)
        if most < 0 or not (0 <= overlap <= 1 and sigma >= 0) or count > MOST_SCORES:
            return DECLINE
        cdef int64_t choice_bytes = (most // 8 + 1) * 8 * sizeof(Choice)
        cdef int64_t group_bytes = ((count if sigma else most) // GROUP + 1) * sizeof(Group)
        if not reserve_table(call, choice_bytes + group_bytes + queue_bytes(count)):
            return DECLINE
        cdef Choice* chosen = <Choice*>call.table
        cdef Group* groups = <Group*>(<char*>call.table + choice_bytes)
        cdef const float* corners = <const float*>boxes.data
        cdef Queue queue = make_queue(
            <const float*>scores.data, count, float_or(call, 4, -FLT_MAX), most,
            <char*>groups + group_bytes, call.watches,
        )
        if sigma:
            count = suppress_softly(&queue, corners, most, <float>(-0.5 / sigma), groups, chosen)
        else:
            count = suppress(&queue, corners, most, overlap, groups, chosen)
        if count < 0 or must_stop(call.watches, 0):
            return DECLINE
        (<int64_t*>call.state)[0] = count
        for output in range(max(call.n_outputs - 1, 1)):
            set_result(call, output, 1, &limit if self.pads else &count)
        return OK

    cdef int run(self, const Call* call, const Task* task) noexcept nogil:
        cdef int64_t place, count = (<const int64_t*>call.state)[0]
        cdef Choice choice
        for place in range(call.outputs[0].size):
            choice = (<const Choice*>call.table)[place] if place < count else Choice(0, 0)
            (<int32_t*>call.outputs[0].data)[place] = choice.index
            if call.n_outputs == 3:
                (<float*>call.outputs[1].data)[place] = choice.score
        if call.n_outputs > 1:
            (<int32_t*>call.outputs[call.n_outputs - 1].data)[0] = <int32_t>count
        return OK


ctypedef struct Detection:
    float score
    int32_t label, box


cdef int by_class(const void* first, const void* second) noexcept nogil:
    cdef const Detection* a = <const Detection*>first
    cdef const Detection* b = <const Detection*>second
    return a.label - b.label if a.label != b.label else a.box - b.box


# Sizes for one image, and where the parts of the scratch memory start. The queue's is first.
ctypedef struct Layout:
    int64_t boxes, classes, per_class, groups
    int64_t kept_at, counts_at, found_at


cdef class CombinedSuppression(Kernel):
    """Takes an image's scores in one order across its classes, so it can stop once enough are kept.

    Tasks take whole images.
    """

    cdef bint pads_per_class, clips

    def __init__(self, bint pads_per_class, bint clips):
        self.state_bytes, self.reads_values = sizeof(Layout), 0b11100
        self.pads_per_class, self.clips = pads_per_class, clips

    cdef int bind(self, Call* call) noexcept nogil:
        cdef const Value* boxes = call.inputs[0]
        cdef const Value* scores = call.inputs[1]
        cdef Layout* layout = <Layout*>call.state
        cdef int output
        if boxes.rank != 4 or scores.rank != 3 or not same_dims(boxes.dims, scores.dims, 2):
            return DECLINE
        if boxes.dims[3] != 4 or boxes.dims[2] not in (1, scores.dims[2]):
            return DECLINE
        if not has_scalar_settings(call):
            return DECLINE
        cdef int64_t per_class = int_at(call.inputs[2], 0), total = int_at(call.inputs[3], 0)
        cdef int64_t classes = scores.dims[2], count = scores.dims[1] * classes
        if min(per_class, total) < 1 or not 0 <= float_or(call, 4, 0) <= 1 or count > MOST_SCORES:
            return DECLINE
        cdef int64_t[3] dims = [scores.dims[0], total, 4]
        if self.pads_per_class:
            dims[1] = min(total, per_class * classes)
        for output in range(4):
            if set_checked_result(call, output, 3 - (output + 1) // 2, dims) != OK:
                return DECLINE
        # No class can have more than `total` in the result.
        layout.boxes, layout.classes = scores.dims[1], classes
        layout.per_class = min(per_class, total, layout.boxes)
        layout.groups, layout.kept_at = (layout.per_class + GROUP - 1) // GROUP, queue_bytes(count)
        layout.counts_at = layout.kept_at + classes * layout.groups * sizeof(Group)
        layout.found_at = layout.counts_at + classes * sizeof(int32_t)
        call.scratch_bytes = layout.found_at + classes * layout.per_class * sizeof(Detection)
        share_work(call, dims[0] * (count + 50 * min(count, total) * (1 + layout.groups)), dims[0])
        return OK

    cdef int run(self, const Call* call, const Task* task) noexcept nogil:
        cdef const Layout* layout = <const Layout*>call.state
        cdef Span mine = span_of(call.inputs[1].dims[0], task.index, call.tasks[0])
        cdef const Detection* found = <const Detection*>(task.scratch + layout.found_at)
        cdef int64_t image, count, place, side, at, length = call.outputs[1].dims[1]
        cdef Detection each
        cdef float corner
        for image in range(mine.start, mine.stop):
            if (count := detect(call, task, image)) < 0:
                return DECLINE
            (<int32_t*>call.outputs[3].data)[image] = <int32_t>count
            for place in range(length):
                each, at = found[place] if place < count else Detection(0, 0, 0), image * length + place
                (<float*>call.outputs[1].data)[at] = each.score
                (<float*>call.outputs[2].data)[at] = each.label
                for side in range(4):
                    corner = corners_of(call.inputs[0], image, each)[side] if place < count else 0
                    corner = min(max(corner, 0), 1) if self.clips else corner
                    (<float*>call.outputs[0].data)[4 * at + side] = corner
        return OK


cdef inline const float* corners_of(const Value* boxes, int64_t image, Detection each) noexcept nogil:
    cdef int64_t at = (image * boxes.dims[1] + each.box) * boxes.dims[2]
    return <const float*>boxes.data + 4 * (at + (each.label if boxes.dims[2] > 1 else 0))


# Leaves an image's detections in the scratch memory, and gives their number, or -1 to decline.
cdef int64_t detect(const Call* call, const Task* task, int64_t image) noexcept nogil:
    cdef Layout layout = (<const Layout*>call.state)[0]
    cdef Group* kept = <Group*>(task.scratch + layout.kept_at)
    cdef int32_t* counts = <int32_t*>memset(task.scratch + layout.counts_at, 0, 4 * layout.classes)
    cdef Detection* found = <Detection*>(task.scratch + layout.found_at)
    cdef int64_t index, start = 0, count = 0, size = layout.boxes * layout.classes
    cdef int64_t length = call.outputs[1].dims[1], most = layout.classes * layout.per_class
    cdef Watch* watch = call.watches + task.thread if call.watches != NULL else NULL
    cdef Queue queue = make_queue(
        <const float*>call.inputs[1].data + image * size, size, float_or(call, 5, 0), length,
        task.scratch, watch,
    )
    cdef Detection each
    cdef Verdict verdict
    while count < most and (index := peek(&queue)) >= 0:
        each = Detection(queue.scores[index], index % layout.classes, index // layout.classes)
        if count >= length and each.score != found[count - 1].score:
            break
        queue.taken += 1
        if counts[each.label] == layout.per_class:
            continue
        verdict = offer(
            corners_of(call.inputs[0], image, each), kept + each.label * layout.groups,
            counts[each.label], float_or(call, 4, 0), watch,
        )
        if verdict == REFUSED:
            return -1
        found[count] = each
        count += verdict == KEPT
        counts[each.label] += verdict == KEPT
    for index in range(1, count + 1):  # equal scores go by class
        if index == count or found[index].score != found[start].score:
            if index - start > 1:
                qsort(found + start, index - start, sizeof(Detection), by_class)
            start = index
    return -1 if must_stop(watch, 0) else min(count, length)
