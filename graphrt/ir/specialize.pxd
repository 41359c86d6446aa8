from graphrt.ir.graph cimport Function, Graph, Operation
