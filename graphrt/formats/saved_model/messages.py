"""The messages in which a SavedModel describes its Python objects, and TF1 its variables."""

from graphrt.formats.protobuf.schema import Schema
from graphrt.formats.protobuf.tensors import TENSOR_MESSAGES

OBJECT_MESSAGES = """
ObjectGraph { 1 nodes: Object*; 2 concrete_functions: map<string, Trace> }
Object {
    1 children: Child*; 4 user_object: Nothing?; 5 asset: AssetObject?
    6 function: FunctionObject?; 7 variable: VariableObject?; 8 bare_concrete_function: BareTrace?
    9 constant: ConstantObject?; 10 resource: Nothing?; 11 saveable_objects: map<string, Nothing>
}
Child { 1 node_id: int32; 2 local_name: string }
Nothing { }
AssetObject { 1 asset_file_def_index: int32 }
FunctionObject { 1 concrete_functions: string*; 2 function_spec: FunctionSpec }
FunctionSpec { 1 fullargspec: Structure; 2 is_method: bool }
VariableObject { 1 dtype: DataType; 2 shape: TensorShape; 3 trainable: bool; 6 name: string }
BareTrace { 1 concrete_function_name: string; 4 function_spec: FunctionSpec }
ConstantObject { 1 operation: string }
Trace {
    2 bound_inputs: int32*; 3 canonicalized_input_signature: Structure
    4 output_signature: Structure
}

Structure {
    1 none_value: Nothing?; 11 float64_value: double?; 12 int64_value: sint64?
    13 string_value: string?; 14 bool_value: bool?; 31 tensor_shape_value: TensorShape?
    32 tensor_dtype_value: DataType?; 33 tensor_spec_value: TensorSpec?
    34 type_spec_value: TypeSpec?; 35 bounded_tensor_spec_value: TensorSpec?
    51 list_value: Structures?; 52 tuple_value: Structures?; 53 dict_value: StructureDict?
    54 named_tuple_value: NamedStructures?; 55 tensor_value: Tensor?; 56 numpy_value: Tensor?
}
Structures { 1 values: Structure* }
StructureDict { 1 fields: map<string, Structure> }
NamedStructures { 1 name: string; 2 values: NamedStructure* }
NamedStructure { 1 key: string; 2 value: Structure }
TensorSpec { 1 name: string; 2 shape: TensorShape; 3 dtype: DataType }
TypeSpec { 2 type_state: Structure; 3 type_spec_class_name: string }
"""

_VARIABLES = """
VariableDef {
    1 variable_name: string; 2 initializer_name: string; 4 save_slice_info_def: SliceInfo
    7 trainable: bool
}
SliceInfo { 1 full_name: string; 2 full_shape: int64*; 3 var_offset: int64*; 4 var_shape: int64* }
"""

OBJECTS = Schema(TENSOR_MESSAGES + OBJECT_MESSAGES + _VARIABLES)
