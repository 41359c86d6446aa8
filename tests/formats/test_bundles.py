import itertools
import os
import shutil
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import graphrt as rt
from graphrt import errors, ops
from graphrt.formats.checkpoint import snappy
from graphrt.formats.checkpoint.reader import BundleReader
from graphrt.formats.checkpoint.slices import Part
from graphrt.formats.checkpoint.writer import Item, write_bundle
from graphrt.formats.protobuf.wire import encode_varint

FILES = Path(__file__).parents[1] / "data" / "tensorflow"
SHARD = "data-00000-of-00001"


def flip(path, position):
    data = bytearray(path.read_bytes())
    data[position] ^= 1
    path.write_bytes(data)


@pytest.mark.parametrize("name", ["all", "all.index", f"all.{SHARD}", "."])
def test_reads_what_tensorflow_wrote(name):
    reader = rt.CheckpointReader(FILES / "kinds" / name)
    assert reader.get_tensor("words").tolist() == [[b"", b"\xff\0"], [b"a" * 200, b"bee"]]
    assert reader.get_tensor("word") == b"one"
    assert reader.get_tensor("half").tolist() == [0.5, -2.0]
    assert reader.get_tensor("flags").tolist() == [True, False]
    assert repr(reader.get_tensor("step")) == repr(np.int64(2**40))
    assert reader.get_variable_to_shape_map()["none"] == [0, 3]
    assert reader.get_variable_to_dtype_map()["half"] is rt.bfloat16
    assert reader.has_tensor("word") and not reader.has_tensor("")


def test_writes_the_entries_and_bytes_that_tensorflow_wrote(tmp_path):
    theirs = BundleReader(FILES / "kinds" / "all")
    keys = ["words", "word", "half", "flags", "step", "none"]
    write_bundle(tmp_path / "all", [Item(key, theirs.read(key)) for key in keys])
    assert BundleReader(tmp_path / "all").entries == theirs.entries
    assert (tmp_path / f"all.{SHARD}").read_bytes() == (FILES / f"kinds/all.{SHARD}").read_bytes()


def test_slices_are_put_together():
    reader = rt.CheckpointReader(FILES / "partitioned")
    assert reader.get_variable_to_shape_map() == {"old_scale": [], "table": [100, 2]}
    np.testing.assert_array_equal(reader.get_tensor("table"), np.arange(200).reshape(100, 2))


@given(cut=st.integers(1, 9999), start=st.integers(0, 5000), length=st.integers(0, 5000))
def test_any_part_is_read_from_any_partition(tmp_path, cut, start, length):
    value = np.arange(20_000, dtype=np.int16).reshape(2, -1)
    left, right = (
        Part.parse(b"2 10000 -:0,%d" % cut),
        Part(value.shape, ((0, 2), (cut, 10_000 - cut))),
    )
    write_bundle(
        tmp_path / "m", [Item("v", value[:, :cut], left), Item("v", value[:, cut:], right)]
    )
    found = BundleReader(tmp_path / "m").read("v", Part(value.shape, ((1, 1), (start, length))))
    np.testing.assert_array_equal(found, value[1:, start : start + length], strict=True)


def test_a_missing_partition(tmp_path):
    write_bundle(tmp_path / "m", [Item("v", np.ones(2), Part.parse(b"4 0,2"))])
    with pytest.raises(errors.InvalidArgumentError, match="2 of the 4"):
        rt.CheckpointReader(tmp_path).get_tensor("v")


def test_compressed_blocks():
    literals = b"\x04ab" + b"\xf0\x3f" + b"c" * 64
    near, far, farthest = b"\x01\x42", b"\x12\x02\x00", b"\x03\x4b\0\0\0"
    data = bytes([76]) + literals + near + far + farthest
    assert snappy.decompress(data) == b"ab" + b"c" * 64 + b"abcc" + b"ccccc" + b"a"
    for damaged in (data[:-1], data[:-5], bytes([4]) + near):
        with pytest.raises(errors.DataLossError):
            snappy.decompress(damaged)


def test_a_compressed_block_gets_no_more_room_than_it_can_fill():
    densest = b"\0a" + b"\xfe\x01\0" * 1000
    assert snappy.decompress(encode_varint(64001) + densest) == b"a" * 64001
    with pytest.raises(errors.DataLossError, match="claims to hold 4,294,967,295"):
        snappy.decompress(encode_varint(2**32 - 1) + densest)


def test_an_index_of_several_blocks(tmp_path):
    write_bundle(tmp_path / "m", [Item(f"v{i}", np.array(i)) for i in range(2500)])
    reader = rt.CheckpointReader(tmp_path)
    assert [reader.get_tensor(f"v{i}") for i in range(2500)] == list(range(2500))


@pytest.mark.parametrize("value", [np.ones(2, np.float32), np.array([b"ab", b"c"], object)])
def test_every_flipped_byte_names_the_variable(tmp_path, value):
    write_bundle(tmp_path / "m", [Item("weight", value)])
    shard = tmp_path / f"m.{SHARD}"
    for position in range(shard.stat().st_size):
        flip(shard, position)
        with pytest.raises(errors.DataLossError, match="'weight'"):
            rt.CheckpointReader(tmp_path).get_tensor("weight")
        flip(shard, position)


def test_a_flipped_index_is_never_misread(tmp_path):
    write_bundle(tmp_path / "m", [Item("v", np.array(5))])
    index = tmp_path / "m.index"
    for position in range(index.stat().st_size):
        flip(index, position)
        try:
            assert rt.CheckpointReader(tmp_path).get_tensor("v") == 5  # the byte was padding
        except errors.DataLossError as error:
            assert "m.index" in str(error)
        flip(index, position)


def test_what_is_missing_is_named_with_what_is_there(tmp_path):
    shutil.copy(FILES / "kinds" / "all.index", tmp_path)
    with pytest.raises(errors.NotFoundError, match=f"(?s)all.{SHARD}.*holds 'all.index'"):
        rt.CheckpointReader(tmp_path).get_tensor("word")
    with pytest.raises(errors.NotFoundError, match="did you mean 'flags'"):
        rt.CheckpointReader(tmp_path).get_tensor("flag")
    with pytest.raises(errors.NotFoundError, match=r"(?s)'al\.index'.*'all\.index'"):
        rt.CheckpointReader(tmp_path / "al")


def test_a_folder_of_several_checkpoints_needs_a_list(tmp_path):
    for step in (1, 2):
        write_bundle(tmp_path / f"m-{step}", [Item("step", np.array(step))])
    with pytest.raises(errors.InvalidArgumentError, match="'m-1', 'm-2'"):
        rt.CheckpointReader(tmp_path)
    (tmp_path / "checkpoint").write_text('model_checkpoint_path: "/before/moving/m-1"\n')
    assert rt.CheckpointReader(tmp_path).get_tensor("step") == 1


@pytest.mark.parametrize("has_links", [True, False])
def test_a_whole_checkpoint_is_there_at_every_step_of_a_save(tmp_path, monkeypatch, has_links):
    write_bundle(tmp_path / "m", [Item("v", np.array([1]))])
    seen, replace = [], os.replace

    def replace_and_look(source, target):
        replace(source, target)
        seen.append(rt.CheckpointReader(tmp_path / "m").get_tensor("v").tolist())

    def refuse(*_, **__):
        raise PermissionError

    monkeypatch.setattr(os, "replace", replace_and_look)
    if not has_links:
        monkeypatch.setattr(os, "link", refuse)
    write_bundle(tmp_path / "m", [Item("v", np.array([2, 3]))])
    assert [value for value, _ in itertools.groupby(seen)] == [[1], [2, 3]]
    assert sorted(os.listdir(tmp_path)) == [f"m.{SHARD}", "m.index"]


def test_an_interrupted_save_leaves_only_the_old_files(tmp_path):
    def items():
        yield Item("v", np.array(2))
        raise KeyboardInterrupt

    write_bundle(tmp_path / "m", [Item("v", np.array(1))])
    with pytest.raises(KeyboardInterrupt):
        write_bundle(tmp_path / "m", items())
    assert rt.CheckpointReader(tmp_path).get_tensor("v") == 1
    assert len(os.listdir(tmp_path)) == 2


def sharded_save(folder):
    """Nodes that save two halves apart, merge them, and read the middle back."""
    names = [ops.ShardedFilename(str(folder / "parts" / "p"), shard, 2) for shard in (0, 1)]
    saves = [
        ops.SaveV2(name, ["v"], [spec], [rt.constant(half)])
        for name, spec, half in zip(names, ["4 0,2", "4 2,2"], [[1, 2], [3, 4]], strict=True)
    ]
    with rt.control_dependencies(saves):
        merge = ops.MergeV2Checkpoints(ops.Pack(names), str(folder / "m"))
    with rt.control_dependencies([merge]):
        return ops.RestoreV2(str(folder / "m"), ["v"], ["4 1,2"], [rt.int32])[0]


def test_the_ops_save_merge_and_restore(tmp_path):
    with rt.Graph() as graph:
        middle = sharded_save(tmp_path)
    session = rt.Session(graph, allow_paths=[tmp_path])
    for _ in range(2):
        assert session.run(middle).tolist() == [2, 3]
    assert sorted(os.listdir(tmp_path)) == [
        "m.data-00000-of-00002",
        "m.data-00001-of-00002",
        "m.index",
    ]


def test_the_ops_touch_only_allowed_folders(tmp_path):
    write_bundle(tmp_path / "inner", [Item("v", np.array(1))])
    (tmp_path / "inner").mkdir()
    with rt.Graph() as graph:
        beside = str(tmp_path / "inner")
        refused = [
            sharded_save(tmp_path),
            ops.SaveV2(beside, ["v"], [""], [rt.constant(2)]),
            ops.RestoreV2(beside, ["v"], [""], [rt.int64]),
        ]
    for fetch in refused:
        with pytest.raises(errors.PermissionDeniedError, match="allow_paths"):
            rt.Session(graph, allow_paths=[tmp_path / "inner"]).run(fetch)
    assert sorted(os.listdir(tmp_path)) == ["inner", f"inner.{SHARD}", "inner.index"]
