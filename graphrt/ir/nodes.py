from graphrt.ir.graph import Operation as Operation
from graphrt.ir.graph import Tensor as Tensor
