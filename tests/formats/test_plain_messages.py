import random

import numpy as np
import pytest

import graphrt as rt
from graphrt import ops
from graphrt.formats.graphdef.attributes import encode_attrs
from graphrt.formats.graphdef.messages import BINARY
from graphrt.formats.protobuf import wire
from graphrt.formats.protobuf.schema import undeclared_fields
from graphrt.ir.attrs import FuncRef

DTYPES = ["float32", "float64", "complex64", "int8", "int64", "uint32", "uint64", "bool", "float16"]
ATTRS = {
    "ints": [1, -2, 2**40],
    "floats": [0.5, -1.0],
    "shape": rt.Shape([None, 3]),
    "types": [rt.int32, rt.bool],
    "function": FuncRef("f", {"text": "\u00e9", "flag": True}),
    "strings": np.array([b"a", b""], object),
    **{name: np.array(-1).astype(name) for name in DTYPES},
}


def graph_def():
    with rt.Graph() as graph:
        rt.while_loop(lambda i: i < 3, lambda i: ops.AddV2(i, 1), [rt.constant(0)])
    return [rt.GraphToGraphDef(graph)]


def assert_same(plain, parsed):
    if "kind" in parsed.DESCRIPTOR.oneofs_by_name:
        assert plain.WhichOneof("kind") == parsed.WhichOneof("kind")
    for field in parsed.DESCRIPTOR.fields:
        ours, theirs = getattr(plain, field.name), getattr(parsed, field.name)
        if not isinstance(ours, list | tuple):
            is_absent = field.message_type and not parsed.HasField(field.name)
            assert not is_absent or ours.SerializeToString() == b""
            ours, theirs = ([], []) if is_absent else ([ours], [theirs])
        for one, other in zip(ours, theirs, strict=True):
            if field.message_type:
                assert_same(one, other)
            else:
                assert repr(one) == repr(other)
    assert undeclared_fields(plain) == undeclared_fields(parsed)


@pytest.mark.parametrize("name", ["Attr", "Graph"])
def test_what_is_read_without_protobuf_is_what_protobuf_reads(name):
    samples, rng = encode_attrs(ATTRS) if name == "Attr" else graph_def(), random.Random(0)
    assert all(BINARY.read_plain(name, sample) for sample in samples)
    accepted = 0
    for _ in range(8000 if name == "Attr" else 500):
        data = bytearray(rng.choice(samples))
        for _ in range(rng.randrange(3)):
            at = rng.randrange(len(data))
            data[at : at + rng.choice([0, 1, 1, 1])] = rng.randbytes(rng.choice([0, 1, 1, 1]))
        if plain := BINARY.read_plain(name, bytes(data)):
            assert_same(plain, getattr(BINARY, name).FromString(bytes(data)))
            accepted += 1
    assert accepted > 200


@pytest.mark.parametrize(
    "data",
    [
        wire.delimited(4, b"\x08\x01") * 2,  # protobuf merges them
        wire.delimited(1, b"") * 5_000_000,
        wire.delimited(4, wire.delimited(3, b"\x01" * 5000)),
        b"\x8a\x80\x80\x80\x80\x00\x00",
    ],
    ids=["twice", "many messages", "many numbers", "long tag"],
)
def test_what_is_not_plain_is_left_to_protobuf(data):
    assert BINARY.read_plain("Graph", data) is None
