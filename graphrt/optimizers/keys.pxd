from graphrt.ir.graph cimport Operation
