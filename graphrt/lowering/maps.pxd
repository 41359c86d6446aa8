from graphrt.ir.dtypes cimport DType
from graphrt.ir.graph cimport Operation
from graphrt.ir.scalars cimport Term
from graphrt.ir.shape cimport Shape
