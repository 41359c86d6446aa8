"""Protocol buffers without protoc: schemas as text, the wire format, and tensors as messages."""

from graphrt.protos.schema import Schema

__all__ = ["Schema"]
