"""Protocol buffers without protoc: schemas as text, the wire format, and tensors as messages."""
