"""TensorFlow's model files, to and from the IR."""

# ruff: noqa: F401 (these are for the rest of graphrt)
from graphrt.formats import pickling
from graphrt.formats.checkpoints import CheckpointReader
from graphrt.formats.models import load_graph
from graphrt.formats.saving import save_graph
