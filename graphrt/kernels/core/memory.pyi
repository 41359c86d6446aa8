"""Has no Python names; see memory.pxd."""
