"""Reverse-mode differentiation: one engine for graphs and tapes, and control flow's gradients."""
