"""Devices other than the host: what one is, how it is found, and which nodes it gets."""
