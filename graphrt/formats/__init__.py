"""TensorFlow's model files, to and from the IR."""

# ruff: noqa: F401 (these are for the rest of graphrt)
from graphrt.formats.checkpoint.opening import CheckpointReader
from graphrt.formats.graphdef.saving import save_graph
from graphrt.formats.models import load_graph
