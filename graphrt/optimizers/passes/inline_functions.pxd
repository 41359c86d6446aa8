from graphrt.ir.graph cimport Function, Operation
from graphrt.optimizers.item cimport Item
