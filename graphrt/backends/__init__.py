"""From ops and fused groups to kernels: what a device is, how it is found, and one package for each."""
