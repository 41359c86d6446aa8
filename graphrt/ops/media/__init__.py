"""Ops on images and sound, and Fourier transforms."""
