"""Sorting, searching and box suppression."""
