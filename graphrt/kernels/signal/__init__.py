"""Fourier transforms, and the front end of speech models."""
