# The left operand of a convolution: for each output pixel, pointers to the runs that it reads.
#
# A run is a whole row of the filter where its taps are adjacent in memory, and else one tap.
# Runs in the padding point to zeros. Only those that cross the image's edge are copied.
from libc.stdint cimport int64_t
from libc.string cimport memcpy, memset

from graphrt.kernels.core.base cimport Span
from graphrt.kernels.windows.filters cimport Geometry, lay_column_flat, outputs_inside


ctypedef struct Patches:
    Geometry geometry
    int64_t itemsize
    int64_t run_taps
    int64_t runs
    int64_t run_length     # for one group
    int64_t zero_bytes     # the length of the run of zeros; 0 without padding
    int64_t cut_pixels     # in each row of the output, those whose runs cross the edge


cdef inline void plan_patches(
    Patches* patches, const Geometry* geometry, int64_t itemsize
) noexcept nogil:
    cdef Geometry* g = &patches.geometry
    g[0], patches.itemsize = geometry[0], itemsize
    lay_column_flat(g)
    cdef bint is_padded = g.y.before or g.y.after or g.x.before or g.x.after
    if not is_padded and g.y.taps == g.x.taps == g.y.stride == g.x.stride == 1:
        g.x.length = g.x.count = g.images * g.y.length * g.x.length  # one long row is quicker
        g.images = g.y.length = g.y.count = 1
    patches.run_taps = g.x.taps if g.x.dilation == 1 and g.filter_depth == g.channels else 1
    patches.runs = g.y.taps * g.x.taps // patches.run_taps
    patches.run_length = patches.run_taps * g.filter_depth
    patches.zero_bytes = patches.run_taps * g.channels * itemsize if is_padded else 0
    cdef Span whole = whole_runs(patches, -g.x.before)
    patches.cut_pixels = g.x.count - (whole.stop - whole.start) if patches.run_taps > 1 else 0


# What `point_at_patches` may need for copies.
cdef inline int64_t bytes_to_copy(const Patches* patches, int64_t pixels) noexcept nogil:
    cdef int64_t rows = pixels // patches.geometry.x.count + 2
    cdef int64_t runs = min(pixels, rows * patches.cut_pixels) * patches.runs
    return runs * patches.run_length * patches.itemsize


# The columns of the output whose run, which starts at `shift`, is all inside the image.
cdef inline Span whole_runs(const Patches* patches, int64_t shift) noexcept nogil:
    cdef int64_t start = outputs_inside(&patches.geometry.x, shift).start
    cdef int64_t stop = outputs_inside(&patches.geometry.x, shift + patches.run_taps - 1).stop
    return Span(start, max(start, stop))


# Fill table[run * count + i] for the `count` output pixels from `first` on.
cdef inline void point_at_patches(
    const Patches* patches, const void** table, const char* image, int64_t first, int64_t count,
    const char* zeros, char* copies,
) noexcept nogil:
    cdef const Geometry* g = &patches.geometry
    cdef int64_t pixel = g.channels * patches.itemsize
    cdef int64_t across = g.x.taps // patches.run_taps, step = g.x.stride * pixel
    cdef int64_t done, left, right, shift, y, out_y, picture, start, stop, tap_x, tap_y, x
    cdef const char* line
    cdef const char* run
    cdef const void** entries
    cdef Span whole
    for tap_x in range(across):
        shift = tap_x * g.x.dilation - g.x.before
        whole, done = whole_runs(patches, shift), 0
        left, out_y = first % g.x.count, first // g.x.count % g.y.count
        picture = first // g.x.count // g.y.count
        while done < count:
            right = min(left + count - done, g.x.count)
            start, stop = min(max(whole.start, left), right), max(min(whole.stop, right), left)
            for tap_y in range(g.y.taps):
                entries = table + (tap_y * across + tap_x) * count + done - left
                y = out_y * g.y.stride + tap_y * g.y.dilation - g.y.before
                if not 0 <= y < g.y.length:
                    for x in range(left, right):
                        entries[x] = zeros
                    continue
                line = image + (picture * g.y.length + y) * g.x.length * pixel
                run = line + start * step + shift * pixel
                for x in range(start, stop):
                    entries[x] = run
                    run += step
                for x in range(left, start):
                    entries[x] = cut_run(patches, line, x * g.x.stride + shift, zeros, &copies)
                for x in range(max(start, stop), right):
                    entries[x] = cut_run(patches, line, x * g.x.stride + shift, zeros, &copies)
            done, left, out_y = done + right - left, 0, out_y + 1
            if out_y == g.y.count:
                out_y, picture = 0, picture + 1


# The run that starts at column `x` of `line`, and is at least partly in the padding.
cdef inline const char* cut_run(
    const Patches* patches, const char* line, int64_t x, const char* zeros, char** copies
) noexcept nogil:
    cdef int64_t pixel = patches.geometry.channels * patches.itemsize
    cdef int64_t start = max(x, 0), stop = min(x + patches.run_taps, patches.geometry.x.length)
    if start >= stop:
        return zeros
    cdef char* copy = copies[0]
    cdef int64_t lead = (start - x) * pixel, end = (stop - x) * pixel
    copies[0] += patches.run_taps * pixel
    memset(copy, 0, lead)
    memcpy(copy + lead, line + start * pixel, end - lead)
    memset(copy + end, 0, patches.run_taps * pixel - end)
    return copy
