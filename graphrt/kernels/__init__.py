"""Native kernels, one module a family. `base.pxd` states what a kernel must do."""
