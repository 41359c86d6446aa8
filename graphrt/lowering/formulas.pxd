from graphrt.ir.graph cimport Operation
from graphrt.ir.scalars cimport Term
