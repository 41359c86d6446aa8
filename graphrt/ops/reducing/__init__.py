"""Ops that combine or compare many elements: totals, scans, searches and counts."""
