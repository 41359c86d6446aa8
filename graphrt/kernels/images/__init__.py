"""Resampling and recolouring of images."""
