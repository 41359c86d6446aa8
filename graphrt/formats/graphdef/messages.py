"""The messages of TensorFlow's model files.

`BINARY` declares what we interpret, and leaves attributes and graphs as bytes: equal attributes
are then decoded once, and what is not declared is carried along. `TEXT` spells out every field,
since the text format needs their names. Text is converted to and from binary, so that one
reader and one writer serve both.
"""

from graphrt.formats.protobuf.schema import Schema
from graphrt.formats.protobuf.tensors import TENSOR_MESSAGES
from graphrt.formats.saved_model.messages import OBJECT_MESSAGES

_SHARED = """
Attr { 1 key: string; 2 value: AttrValue }
AttrValue {
    1 list: AttrList?; 2 s: bytes?; 3 i: int64?; 4 f: float?; 5 b: bool?; 6 type: DataType?
    7 shape: TensorShape?; 8 tensor: Tensor?; 9 placeholder: string?; 10 func: FunctionName?
}
AttrList {
    2 s: bytes*; 3 i: int64*; 4 f: float*; 5 b: bool*; 6 type: DataType*; 7 shape: TensorShape*
    8 tensor: Tensor*; 9 func: FunctionName*
}
FunctionName { 1 name: string; 2 attr: Attr* }
Versions { 1 producer: int32; 2 min_consumer: int32; 3 bad_consumers: int32* }
Pair { 1 key: string; 2 value: string }
NumberPair { 1 key: uint32; 2 value: uint32 }

SavedModel { 1 saved_model_schema_version: int64; 2 meta_graphs: MetaGraph* }
MetaInfo { 4 tags: string*; 5 tensorflow_version: string; 7 stripped_default_attrs: bool }
Saver {
    1 filename_tensor_name: string; 2 save_tensor_name: string; 3 restore_op_name: string
    7 version: SaverVersion
}
enum SaverVersion { LEGACY=0 V1=1 V2=2 }
Collection { 1 node_list: Names?; 2 bytes_list: Blobs?; 5 any_list: Anys? }
Names { 1 value: string* }
Blobs { 1 value: bytes* }
Anys { 1 value: Any* }
Any { 1 type_url: string; 2 value: bytes; 3 AssetFileDef: Asset }
Asset { 1 tensor_info: TensorInfo; 2 filename: string }
Signature {
    1 inputs: map<string, TensorInfo>; 2 outputs: map<string, TensorInfo>; 3 method_name: string
    4 defaults: map<string, Tensor>
}
TensorInfo {
    1 name: string?; 4 coo_sparse: SparseNames?; 5 composite_tensor: Composite?
    2 dtype: DataType; 3 tensor_shape: TensorShape
}
SparseNames {
    1 values_tensor_name: string; 2 indices_tensor_name: string; 3 dense_shape_tensor_name: string
}
"""

_META_GRAPH = """
MetaGraph {{
    1 meta_info_def: MetaInfo; 2 graph_def: {graph}; 3 saver_def: Saver
    4 collection_def: map<string, Collection>; 5 signature_def: map<string, Signature>
    6 asset_file_def: Asset*; 7 object_graph_def: {objects}
}}
Composite {{ 1 type_spec: {spec}; 2 components: TensorInfo* }}
"""

_INTERPRETED = """
Graph { 1 node: Node*; 2 library: Library; 4 versions: Versions }
Node { 1 name: string; 2 op: string; 3 input: string*; 4 device: string; 5 attr: bytes* }
Library { 1 function: Function* }
Function {
    1 signature: Op; 3 node_def: Node*; 4 ret: Pair*; 5 attr: bytes*; 6 control_ret: Pair*
    7 arg_attr: ArgumentEntry*; 8 resource_arg_unique_id: NumberPair*
}
ArgumentEntry { 1 key: uint32; 2 value: ArgumentAttrs }
ArgumentAttrs { 1 attr: bytes* }
Op {
    1 name: string; 2 input_arg: Argument*; 3 output_arg: Argument*; 4 attr: bytes*
    17 is_stateful: bool; 20 control_output: string*
}
Argument { 1 name: string; 3 type: DataType }
"""

_SPELT_OUT = """
Graph {
    1 node: Node*; 2 library: Library; 3 version: int32; 4 versions: Versions
    5 debug_info: GraphDebugInfo
}
Node {
    1 name: string; 2 op: string; 3 input: string*; 4 device: string; 5 attr: Attr*
    6 experimental_debug_info: NodeDebugInfo; 7 experimental_type: FullType
}
Library {
    1 function: Function*; 2 gradient: Gradient*; 3 registered_gradients: RegisteredGradient*
}
Gradient { 1 function_name: string; 2 gradient_func: string }
RegisteredGradient { 1 gradient_func: string; 2 registered_op_type: string }
Function {
    1 signature: Op; 3 node_def: Node*; 4 ret: Pair*; 5 attr: Attr*; 6 control_ret: Pair*
    7 arg_attr: ArgumentEntry*; 8 resource_arg_unique_id: NumberPair*
}
ArgumentEntry { 1 key: uint32; 2 value: ArgumentAttrs }
ArgumentAttrs { 1 attr: Attr* }
Op {
    1 name: string; 2 input_arg: Argument*; 3 output_arg: Argument*; 4 attr: AttrDef*
    5 summary: string; 6 description: string; 8 deprecation: Deprecation; 16 is_aggregate: bool
    17 is_stateful: bool; 18 is_commutative: bool; 19 allows_uninitialized_input: bool
    20 control_output: string*; 21 is_distributed_communication: bool
}
Argument {
    1 name: string; 2 description: string; 3 type: DataType; 4 type_attr: string
    5 number_attr: string; 6 type_list_attr: string; 7 handle_data: DtypeAndShape*
    16 is_ref: bool; 17 experimental_full_type: FullType
}
AttrDef {
    1 name: string; 2 type: string; 3 default_value: AttrValue; 4 description: string
    5 has_minimum: bool; 6 minimum: int64; 7 allowed_values: AttrValue
}
Deprecation { 1 version: int32; 2 explanation: string }

FullType { 1 type_id: FullTypeId; 2 args: FullType*; 3 s: string?; 4 i: int64? }
enum FullTypeId {
    TFT_UNSET=0 TFT_VAR=1 TFT_ANY=2 TFT_PRODUCT=3 TFT_NAMED=4 TFT_FOR_EACH=20 TFT_CALLABLE=100
    TFT_BOOL=200 TFT_UINT8=201 TFT_UINT16=202 TFT_UINT32=203 TFT_UINT64=204 TFT_INT8=205
    TFT_INT16=206 TFT_INT32=207 TFT_INT64=208 TFT_HALF=209 TFT_FLOAT=210 TFT_DOUBLE=211
    TFT_COMPLEX64=212 TFT_COMPLEX128=213 TFT_STRING=214 TFT_BFLOAT16=215 TFT_TENSOR=1000
    TFT_ARRAY=1001 TFT_OPTIONAL=1002 TFT_LITERAL=1003 TFT_ENCODED=1004 TFT_SHAPE_TENSOR=1005
    TFT_DATASET=10102 TFT_RAGGED=10103 TFT_ITERATOR=10104 TFT_MUTEX_LOCK=10202
    TFT_LEGACY_VARIANT=10203
}

NodeDebugInfo { 1 original_node_names: string*; 2 original_func_names: string* }
GraphDebugInfo {
    1 files: bytes*; 2 traces: map<string, StackTrace>; 4 frames_by_id: map<fixed64, Frame>
    5 name_to_trace_id: map<string, fixed64>; 6 traces_by_id: map<fixed64, StackTrace>
}
StackTrace { 1 file_line_cols: Frame*; 2 frame_id: fixed64* }
Frame { 1 file_index: int32!; 2 line: int32!; 3 col: int32!; 4 func: bytes!; 5 code: bytes! }
"""

_OPAQUE_PARTS = _META_GRAPH.format(graph="bytes", objects="bytes", spec="bytes")
_WHOLE_PARTS = _META_GRAPH.format(graph="Graph", objects="ObjectGraph", spec="TypeSpec")
BINARY = Schema(TENSOR_MESSAGES + _SHARED + _INTERPRETED + _OPAQUE_PARTS)
TEXT = Schema(TENSOR_MESSAGES + _SHARED + _SPELT_OUT + _WHOLE_PARTS + OBJECT_MESSAGES)
