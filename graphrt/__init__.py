"""Build, load, optimize and run dataflow graphs."""

from graphrt import errors, ops
from graphrt.builder import apply as _apply
from graphrt.formats import load_graph, save_graph
from graphrt.ir.dtypes import *
from graphrt.ir.graph import Graph, Operation, Tensor
from graphrt.ir.registry import op_def
