from graphrt.ir.dtypes cimport DType
from graphrt.ir.known cimport Known
from graphrt.ir.opdef cimport OpDef
from graphrt.ir.shape cimport Shape
