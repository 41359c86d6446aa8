from graphrt.ir.graph cimport Graph, Operation
