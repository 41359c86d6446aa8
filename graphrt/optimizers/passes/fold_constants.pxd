from graphrt.ir.graph cimport Graph, Operation
from graphrt.ir.known cimport Known
from graphrt.optimizers.item cimport Item
