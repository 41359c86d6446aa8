from graphrt.ir.graph cimport Function, Graph, Operation
from graphrt.optimizers.item cimport Item
