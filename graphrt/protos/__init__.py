"""Protocol buffers without protoc: schemas as text, the wire format, and tensors as messages."""

# ruff: noqa: F401 (these are for the rest of graphrt)
from graphrt.protos.schema import Schema
