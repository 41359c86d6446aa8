from graphrt.ir.graph import copy_ops as copy_ops
