"""From nodes to kernels: what a device is, how it is found, and a package for each kind."""
