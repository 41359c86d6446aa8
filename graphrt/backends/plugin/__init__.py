"""Devices that a shared library provides, through a C interface."""
