"""The host's back end: chooses among the native kernels."""
