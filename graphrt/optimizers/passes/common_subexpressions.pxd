from graphrt.ir.graph cimport Operation
from graphrt.optimizers.item cimport Item
