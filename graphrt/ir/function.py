from graphrt.ir.graph import Function as Function
from graphrt.ir.graph import rename_callees as rename_callees
from graphrt.ir.graph import unique_function_name as unique_function_name
