"""The messages that ops parse and write: `RECORDS.Example`, `RECORDS.Summary`, `RECORDS.Tensor`."""

from graphrt.formats.protobuf.schema import Schema
from graphrt.formats.protobuf.tensors import TENSOR_MESSAGES

_EXAMPLE_MESSAGES = """
Example { 1 features: Features }
Features { 1 feature: map<string, Feature> }
Feature { 1 bytes_list: BytesList?; 2 float_list: FloatList?; 3 int64_list: Int64List? }
BytesList { 1 value: bytes* }
FloatList { 1 value: float* }
Int64List { 1 value: int64* }
SequenceExample { 1 context: Features; 2 feature_lists: FeatureLists }
FeatureLists { 1 feature_list: map<string, FeatureList> }
FeatureList { 1 feature: Feature* }
"""

_SUMMARY_MESSAGES = """
Summary { 1 value: SummaryValue* }
SummaryValue { 1 tag: string; 2 simple_value: float?; 5 histo: Histogram?; 8 tensor: Tensor? }
Histogram {
    1 min: double; 2 max: double; 3 num: double; 4 sum: double; 5 sum_squares: double
    6 bucket_limit: double*; 7 bucket: double*
}
"""

RECORDS = Schema(TENSOR_MESSAGES + _EXAMPLE_MESSAGES + _SUMMARY_MESSAGES)
