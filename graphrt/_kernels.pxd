from graphrt.kernels.core.base cimport Value

# Run a Program with no arrays on the way. `inputs` must fit its feeds, and are only shared.
# There is one of `outputs` for each fetched tensor; they end up outside any arena.
cdef int run_on_values(object program, Value** inputs, Value** outputs) except -1
