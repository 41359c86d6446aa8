"""TensorFlow's model files, to and from the IR."""

from graphrt.formats.checkpoints import CheckpointReader
from graphrt.formats.models import load_graph
from graphrt.formats.saving import save_graph

__all__ = ["CheckpointReader", "load_graph", "save_graph"]
