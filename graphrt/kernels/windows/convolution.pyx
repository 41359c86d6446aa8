# cython: infer_types=True
"""Conv2D and Conv3D, channels last, as matrix products."""

from libc.stdint cimport int64_t
from libc.string cimport memset

from graphrt.kernels.core.base cimport DECLINE, OK, Call, Task, must_stop, watch_of
from graphrt.kernels.core.elements cimport element, itemsize
from graphrt.kernels.windows.filters cimport FilterKernel, Geometry, result_rows
from graphrt.kernels.products.gemm cimport (
    Grid, Matrix, Product, Share, Weights, columns_from, matrix_of, next_block, plan_grid, round_up,
    share_of, take,
)
from graphrt.kernels.windows.patches cimport Patches, bytes_to_copy, plan_patches, point_at_patches
from graphrt.kernels.products.epilogues cimport Epilogue, EpilogueSpec, epilogue_at, overwrite_residual


ctypedef struct Bound:
    Patches patches
    Grid grid


cdef class Convolution(FilterKernel):
    """Each output pixel is a row of a product, read from the image in place: see patches.pxd.

    Weights   One matrix for each group, of [taps * filter depth, the group's filters].
    Aliasing  The output may be the residual that is added first, and overlaps nothing else.
    Threads   Split by group, pixels and filters.
    """

    cdef Weights weights

    def __init__(self, axes, EpilogueSpec spec, filter_shape=None, Weights weights=None):
        super().__init__(axes, spec, filter_shape)
        self.weights, self.state_bytes = weights, sizeof(Bound)

    cdef int bind(self, Call* call) noexcept nogil:
        cdef Bound* bound = <Bound*>call.state
        cdef Geometry g
        if not self.measure(&g, call.inputs[0], call.inputs):
            return DECLINE
        cdef int64_t groups = g.channels // g.filter_depth
        if g.channels % g.filter_depth or g.filters % groups:
            return DECLINE
        if self.is_constant and groups != self.weights.count:
            return DECLINE
        if self.bind_result(call, self.spec, &g, g.filters) != OK:
            return DECLINE
        if g.images == 0:
            call.tasks[0] = 0
            return OK
        plan_patches(&bound.patches, &g, itemsize(self.spec.dtype))
        cdef Matrix b = Matrix(NULL, self.spec.dtype, 0, g.filters, 1)
        if self.is_constant:
            b = self.weights.first
        plan_grid(
            &bound.grid, call, groups, result_rows(&g) * g.x.count, g.filters // groups,
            bound.patches.runs * bound.patches.run_length, &b,
        )
        call.scratch_bytes = (
            round_up(bound.patches.runs * bound.grid.block_rows * sizeof(void*), 64)
            + round_up(bound.patches.zero_bytes, 64)
            + round_up(bytes_to_copy(&bound.patches, bound.grid.block_rows), 64)
            + bound.grid.scratch_bytes
        )
        overwrite_residual(self.spec, call)
        return OK

    cdef Matrix filter_of(self, const Call* call, int64_t group) noexcept nogil:
        if self.is_constant:
            return matrix_of(self.weights, group)
        cdef const Grid* grid = &(<const Bound*>call.state).grid
        data = element(self.spec.dtype, call.inputs[1].data, group * grid.columns)
        return Matrix(data, self.spec.dtype, 0, grid.batches * grid.columns, 1)

    cdef int run(self, const Call* call, const Task* task) noexcept nogil:
        cdef const Grid* grid = &(<const Bound*>call.state).grid
        cdef const Patches* patches = &(<const Bound*>call.state).patches
        cdef const char* image = call.inputs[0].data
        cdef Share share = share_of(grid, task.index)
        cdef Epilogue epilogue = self.spec.for_call(call)
        cdef char* scratch = task.scratch
        cdef Product p
        p.a = <const void**>take(&scratch, patches.runs * grid.block_rows * sizeof(void*))
        cdef char* zeros = <char*>take(&scratch, patches.zero_bytes)
        cdef char* copies = <char*>take(&scratch, bytes_to_copy(patches, grid.block_rows))
        memset(zeros, 0, patches.zero_bytes)
        p.a_dtype, p.scratch = self.spec.dtype, scratch
        p.runs, p.run_length = patches.runs, patches.run_length
        p.columns, p.c_stride = share.columns.stop - share.columns.start, patches.geometry.filters
        p.all_rows, p.all_columns, p.watch = grid.rows, grid.columns, watch_of(call, task.thread)
        cdef int64_t pixel = share.rows.start, column
        while pixel < share.rows.stop and not must_stop(p.watch, 0):
            p.rows = next_block(share.rows.stop - pixel, grid.block_rows)
            point_at_patches(patches, p.a, image, pixel, p.rows, zeros, copies)
            for group in range(share.batches.start, share.batches.stop):
                column = group * grid.columns + share.columns.start
                p.a_offset = group * patches.geometry.filter_depth
                p.b = columns_from(self.filter_of(call, group), share.columns.start)
                p.next_b = columns_from(p.b, p.columns).data
                p.c = element(p.a_dtype, call.outputs[0].data, pixel * p.c_stride + column)
                p.epilogue = epilogue_at(&epilogue, pixel * p.c_stride + column, column)
                grid.gemm.multiply(&p)
            pixel += p.rows
        return OK
