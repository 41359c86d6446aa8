from graphrt.ir.graph cimport Graph, Operation
from graphrt.optimizers.item cimport Item
