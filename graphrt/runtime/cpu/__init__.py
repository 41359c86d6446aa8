"""The CPU back end: builds flat plans of native kernels."""
