import io
import json
import re
from pathlib import Path

import numpy as np
import pytest

import graphrt as rt
from graphrt import ops
from graphrt.cli import results


@pytest.mark.parametrize("feed", ["x=x.npy", "x:0=x.npy", "x.npy", "x.npz", "x=[[1,2,3]]"])
def test_ways_to_feed(run, dense, feed):
    np.save("x.npy", [[1.0, 2, 3]])
    np.savez("x.npz", x=[[1.0, 2, 3]])
    outcome = run(dense, "--feed", feed, "-o", "out.npz")
    assert re.search(r"y:0 +float32\[1, 2\] +\[\[7.0, 7.0\]\]", outcome.out)
    assert np.load("out.npz")["y:0"].tolist() == [[7, 7]]


def test_fetches_and_inner_feeds(run, dense):
    run(dense, "--feed", "layer/biased=[[1,-2]]", "--fetch", "down", "y", "-o", "out.npz")
    saved = {name: value.tolist() for name, value in np.load("out.npz").items()}
    assert saved == {"down": [[-1, 2]], "y": [[1, 0]]}


def test_signature_with_strings_and_assets(run, tensorflow_files):
    np.save("words.npy", ["bee", "cat"])
    model = tensorflow_files / "module"
    run(model, "--signature", "look_up", "--feed", "words.npy", "-o", "out.npz")
    assert np.load("out.npz")["ids"].tolist() == [1, -1]
    assert run(model, "--signature", "scor").fails_with("did you mean 'score'")


def test_a_checkpoint_runs_with_its_meta_file(run, tensorflow_files):
    folder = tensorflow_files / "partitioned"
    outcome = run(folder / "model.meta", "--random")
    assert outcome.status == 0 and run(folder / "model", "--random") == outcome


def test_a_plain_graph_initializes_its_variables(run, saved):
    with rt.Graph() as graph:
        ops.Mul(rt.placeholder(rt.float32, [], name="x"), rt.Variable(3.0), name="y")
    assert re.search(r"y:0 +float32\[\] +6.0", run(saved(graph), "--feed", "x=2").out)


def test_a_files_bytes_go_in_and_strings_come_out_without_pickle(run, saved):
    with rt.Graph() as graph:
        ops.Identity(rt.placeholder(rt.string, [], name="x"), name="file")
    Path("text").write_bytes(b"\xff\x1b raw")
    assert (
        "\x1b" not in run(saved(graph), "--feed", "x=@text", "--fetch", "file", "-o", "o.npz").out
    )
    assert np.load("o.npz")["file"] == b"\xff\x1b raw"


def test_random_inputs_follow_the_seed_and_the_shape(run, dense):
    assert run(dense, "--random") == run(dense, "--random") != run(dense, "--random", "--seed", 1)
    run(dense, "--shape", "x=5,3", "-o", "y.npy")
    assert np.load("y.npy").shape == (5, 2)


@pytest.mark.parametrize(
    ("dtype", "shape", "build"),
    [
        (rt.float32, None, lambda x: ops.MatMul(x, np.ones((7, 2), np.float32))),
        (rt.float32, None, lambda x: ops.Conv2D(x, np.ones((40, 3, 5, 1), "f"), [1] * 4, "VALID")),
        (rt.float64, [None, None], lambda x: ops.MatMul(x, x)),
        (rt.int64, [None, None], lambda x: ops.GatherV2(np.ones((2, 4), np.float32), x, 0)),
        (rt.int32, [9], lambda x: ops.FloorDiv(7, x)),
        (rt.string, [None], lambda x: ops.StringToNumber(x)),
        (rt.string, None, lambda x: ops.DecodeWav(x)),
        (rt.bool, [3], lambda x: ops.LogicalNot(x)),
        (rt.complex64, [], lambda x: ops.Conj(x)),
        (rt.bfloat16, [20], lambda x: ops.Neg(x)),
    ],
)
def test_random_inputs_suit_the_graph(run, saved, dtype, shape, build):
    with rt.Graph() as graph:
        build(rt.placeholder(dtype, shape))
    outcome = run(saved(graph), "--random", "-o", "out.npz")
    assert (outcome.status, outcome.err) == (0, "")
    assert all(value.size for value in np.load("out.npz").values())


def test_profile_names_the_users_nodes_and_writes_a_trace(run, dense):
    out = run(dense, "--random", "--profile", "trace.json").out
    assert re.search(r"native .*layer/product layer/biased", out) and "100.0% native" in out
    events = json.loads(Path("trace.json").read_text())["traceEvents"]
    (event,) = [event for event in events if "layer/product" in event["args"]["nodes"]]
    assert event["ph"] == "X" and event["ts"] >= 0 and event["dur"] > 0


def test_profile_tells_references_apart(run, dense, monkeypatch):
    monkeypatch.setenv("GRAPHRT_REFERENCE", "1")
    assert re.search(
        r"reference +MatMul +layer/product", run(dense, "--profile", "--no-optimize").out
    )


def test_bench(run, dense):
    out = run(dense, "--bench", "--runs", 4, "--threads", 1).out
    assert re.search(r"4 runs on 1 thread\n +median +\d", out)


def test_bad_input_is_explained(run, dense):
    np.save("wide.npy", np.ones((1, 4)))
    np.save("pickled.npy", np.array([{}]))
    Path("cut.npy").write_bytes(Path("wide.npy").read_bytes()[:-5])
    assert run(dense).fails_with("'x:0'", "--random")
    assert run(dense, "--feed", "x=wide.npy").fails_with("[?, 3]", "[1, 4]")
    assert run(dense, "--feed", "x=absent.npy").fails_with("absent.npy")
    assert run(dense, "--feed", "x=cut.npy").fails_with("DataLossError", "cut.npy")
    assert run(dense, "--feed", "x=pickled.npy").fails_with("pickled.npy")
    assert run(dense, "--feed", f"x={dense}").fails_with("not a .npy")
    assert run(dense, "--feed", "xx=wide.npy").fails_with("did you mean 'x:0'")
    assert run(dense, "--feed", "x=[[1,2,3]]", "x:0=[[1,2,3]]").fails_with("twice")
    assert run(dense, "--shape", "x=2,4").fails_with("does not fit")
    assert run(dense, "--shape", "x=-1,3").fails_with("not a shape")
    assert run(dense, "--random", "--device", "abacus").fails_with("abacus")
    assert run(dense, "--random", "--fetch", "up", "y", "-o", "o.npy").fails_with(".npz")


def test_timeout_stops_an_endless_loop(run, loop):
    assert run(loop, "--feed", "x=1", "--timeout", 0.05).fails_with("DeadlineExceededError")


def test_timeout_bounds_the_timed_runs_too(run, saved):
    with rt.Graph() as graph:
        earlier_runs = rt.Variable(-1).assign_add(1)
        (z,) = rt.while_loop(lambda v: v > 0, lambda v: [v * 1], [earlier_runs])
        ops.Identity(z, name="z")
    outcome = run(saved(graph), "--fetch", "z", "--bench", "--timeout", 0.2)
    assert outcome.fails_with("DeadlineExceededError")


def test_a_random_input_is_held_to_the_limit(run, saved):
    with rt.Graph() as graph:
        ops.Neg(rt.placeholder(rt.float32, [2**40]))
    assert run(saved(graph), "--random").fails_with("tensor_bytes")


def test_names_cannot_drive_the_terminal(run, hostile, hostile_names):
    failed, profiled = run(hostile, "--random"), run(hostile, "--profile", "--fetch", "__proto__")
    assert failed.fails_with("UnimplementedError") and profiled.status == 0
    for text in (failed.err, profiled.out):
        assert repr(hostile_names[0])[1:-1] in text and text.replace("\n", "").isprintable()


def test_strings_that_end_in_zero_bytes_are_saved_whole_or_refused():
    results.write_npy(file := io.BytesIO(), "y", np.array([b"a\0", b"\0\0"], object))
    assert np.load(io.BytesIO(file.getvalue())).tolist() == [b"a\0", b"\0\0"]
    with pytest.raises(rt.errors.InvalidArgumentError, match="'y' end in zero bytes"):
        results.write_npy(io.BytesIO(), "y", np.array([b"a\0", b"a"], object))
