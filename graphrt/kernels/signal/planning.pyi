"""It is only for other Cython modules: see planning.pxd."""
