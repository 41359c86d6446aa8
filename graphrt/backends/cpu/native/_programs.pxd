from graphrt.ir.dtypes cimport DType
from graphrt.ir.scalars cimport Term
