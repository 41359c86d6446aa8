"""The messages in which a SavedModel describes its Python objects, and TF1 its variables."""

from graphrt.formats.protobuf.schema import Schema
from graphrt.formats.protobuf.tensors import TENSOR_MESSAGES

OBJECT_MESSAGES = """
ObjectGraph { 1 nodes: Object*; 2 concrete_functions: map<string, Trace> }
Object {
    1 children: Child*; 3 slot_variables: Slot*; 4 user_object: UserObject?; 5 asset: AssetObject?
    6 function: FunctionObject?; 7 variable: VariableObject?; 8 bare_concrete_function: BareTrace?
    9 constant: ConstantObject?; 10 resource: Nothing?; 11 saveable_objects: map<string, Saveable>
    12 captured_tensor: CapturedTensor?; 13 registered_name: string; 15 dependencies: Child*
}
Child { 1 node_id: int32; 2 local_name: string }
Slot { 1 original_variable_node_id: int32; 2 slot_name: string; 3 slot_variable_node_id: int32 }
Nothing { }
UserObject { 1 identifier: string; 2 version: ObjectVersion }
ObjectVersion { 1 producer: int32; 2 min_consumer: int32 }
AssetObject { 1 asset_file_def_index: int32 }
FunctionObject { 1 concrete_functions: string*; 2 function_spec: FunctionSpec }
FunctionSpec { 1 fullargspec: Structure; 2 is_method: bool; 5 input_signature: Structure }
VariableObject { 1 dtype: DataType; 2 shape: TensorShape; 3 trainable: bool; 6 name: string }
BareTrace {
    1 concrete_function_name: string; 2 argument_keywords: string*
    3 allowed_positional_arguments: int64; 4 function_spec: FunctionSpec
}
ConstantObject { 1 operation: string }
CapturedTensor { 1 name: string; 2 concrete_function: string }
Saveable { 2 save_function: int32; 3 restore_function: int32 }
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
TypeSpec {
    1 type_spec_class: SpecClass; 2 type_state: Structure; 3 type_spec_class_name: string
    4 num_flat_components: int32
}
enum SpecClass {
    UNKNOWN=0 SPARSE_TENSOR_SPEC=1 INDEXED_SLICES_SPEC=2 RAGGED_TENSOR_SPEC=3 TENSOR_ARRAY_SPEC=4
    DATA_DATASET_SPEC=5 DATA_ITERATOR_SPEC=6 OPTIONAL_SPEC=7 PER_REPLICA_SPEC=8 VARIABLE_SPEC=9
    ROW_PARTITION_SPEC=10 REGISTERED_TYPE_SPEC=12 EXTENSION_TYPE_SPEC=13
}
"""

_VARIABLES = """
VariableDef {
    1 variable_name: string; 2 initializer_name: string; 4 save_slice_info_def: SliceInfo
    3 snapshot_name: string; 5 is_resource: bool; 7 trainable: bool
}
SliceInfo { 1 full_name: string; 2 full_shape: int64*; 3 var_offset: int64*; 4 var_shape: int64* }
"""

OBJECTS = Schema(TENSOR_MESSAGES + OBJECT_MESSAGES + _VARIABLES)
