# The left operand of a convolution: for each output pixel, pointers to the runs that it reads.
#
# A run is a whole row of the filter where its taps are adjacent in memory, and else one tap.
# Runs in the padding point to zeros. Only those that cross the image's edge are copied.
from libc.stdint cimport int64_t
from libc.string cimport memcpy, memset

from graphrt.kernels.core.base cimport Span
from graphrt.kernels.windows.filters cimport (
    Geometry, filter_rows, image_rows, input_at, lay_column_flat, outputs_inside,
)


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
    cdef bint is_padded = g.z.before | g.z.after | g.y.before | g.y.after | g.x.before | g.x.after != 0
    if not is_padded and filter_rows(g) == g.x.taps == g.z.stride == g.y.stride == g.x.stride == 1:
        g.x.length = g.x.count = image_rows(g) * g.x.length  # one long row is quicker
        g.images = g.z.length = g.z.count = g.y.length = g.y.count = 1
    patches.run_taps = g.x.taps if g.x.dilation == 1 and g.filter_depth == g.channels else 1
    patches.runs = filter_rows(g) * g.x.taps // patches.run_taps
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
    cdef int64_t line_bytes = g.x.length * g.channels * patches.itemsize
    cdef int64_t across = g.x.taps // patches.run_taps, row = first // g.x.count
    cdef int64_t done, shift, z, y, out_z, out_y, picture, tap_x, tap_y, tap_z, x
    cdef const char* line
    cdef const void** entries
    cdef Span whole, columns
    for tap_x in range(across):
        shift = tap_x * g.x.dilation - g.x.before
        whole, done, columns.start = whole_runs(patches, shift), 0, first % g.x.count
        out_y, out_z = row % g.y.count, row // g.y.count % g.z.count
        picture = row // g.y.count // g.z.count
        while done < count:
            columns.stop = min(columns.start + count - done, g.x.count)
            entries = table + tap_x * count + done - columns.start
            for tap_z in range(g.z.taps):
                z = input_at(&g.z, out_z, tap_z)
                for tap_y in range(g.y.taps):
                    y = input_at(&g.y, out_y, tap_y)
                    if 0 <= z < g.z.length and 0 <= y < g.y.length:
                        line = image + ((picture * g.z.length + z) * g.y.length + y) * line_bytes
                        point_along(patches, entries, line, shift, columns, whole, zeros, &copies)
                    else:
                        for x in range(columns.start, columns.stop):
                            entries[x] = zeros
                    entries += across * count
            done, columns.start, out_y = done + columns.stop - columns.start, 0, out_y + 1
            if out_y == g.y.count:
                out_y, out_z = 0, out_z + 1
            if out_z == g.z.count:
                out_z, picture = 0, picture + 1


# Fill the `entries` of the output's `columns`, whose runs start `shift` pixels into `line`.
cdef inline void point_along(
    const Patches* patches, const void** entries, const char* line, int64_t shift, Span columns,
    Span whole, const char* zeros, char** copies,
) noexcept nogil:
    cdef int64_t pixel = patches.geometry.channels * patches.itemsize, x
    cdef int64_t stride = patches.geometry.x.stride
    cdef int64_t start = min(max(whole.start, columns.start), columns.stop)
    cdef int64_t stop = max(min(whole.stop, columns.stop), start)
    cdef const char* run = line + (start * stride + shift) * pixel
    for x in range(start, stop):
        entries[x] = run
        run += stride * pixel
    for x in range(columns.start, start):
        entries[x] = cut_run(patches, line, x * stride + shift, zeros, copies)
    for x in range(stop, columns.stop):
        entries[x] = cut_run(patches, line, x * stride + shift, zeros, copies)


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
