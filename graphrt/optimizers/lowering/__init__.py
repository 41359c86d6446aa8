"""Passes that group nodes for kernels. Their result runs, but cannot be saved."""

from __future__ import annotations

from graphrt.optimizers.passes.prune import Prune
from graphrt.optimizers.pipeline import Pass, Pipeline


def lowering_pipeline() -> Pipeline:
    """Each pass runs once, and takes nodes away from those after it."""
    passes: list[Pass] = [
        # Normalizations and activations.
        # Products and convolutions, with their epilogues.
        # Elementwise groups.
        Prune(),
    ]
    return Pipeline(passes, repeat=False)
