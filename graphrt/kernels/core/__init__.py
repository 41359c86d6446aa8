"""What every kernel and the interpreter share: values, buffers, binding, threads and epochs."""
