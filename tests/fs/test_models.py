import functools
import http.server
import io
import json
import os
import shutil
import subprocess
import sys
import threading
import zipfile
from pathlib import Path

import numpy as np
import pytest

import graphrt as rt
from graphrt import errors, fs, ops
from graphrt.cli import dump, run
from graphrt.ir.context import Context
from tests.fs.support import read, write

FILES = Path(__file__).parent.parent / "data" / "tensorflow"
MODULE = FILES / "module"


def upload(folder, url):
    for path in filter(Path.is_file, folder.rglob("*")):
        fs.copy(path, f"{url}/{path.relative_to(folder)}")
    return url


def check_module(url):
    model = rt.load_saved_model(url)
    assert model.signatures["score"](x=[[1, 1]], bias=10)["y"].tolist() == [[11, 12]]
    assert model.signatures["look_up"](["bee", "ant", "cat"])["ids"].tolist() == [1, 0, -1]
    return model


@pytest.fixture(params=["memory", "s3"])
def remote(request):
    return request.getfixturevalue(request.param)


@pytest.fixture
def website(monkeypatch):
    pytest.importorskip("aiohttp")
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=FILES)
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


def test_a_saved_model_is_loaded_saved_and_restored(remote):
    upload(MODULE, f"{remote}/export/7")
    model = check_module(f"{remote}/export/")
    for _ in range(2):  # the second replaces the first
        assert model.session.save(f"{remote}/run/model") == f"{remote}/run/model"
    assert fs.list_dir(f"{remote}/run") == ["model.data-00000-of-00001", "model.index"]
    score = model.signatures["score"]
    assert score(x=[[1, 1]], bias=0)["calls"] == 2
    model.session.restore(f"{remote}/run")
    assert score(x=[[1, 1]], bias=0)["calls"] == 2


@pytest.mark.parametrize("kind", ["zip", "tar"])
def test_a_saved_model_in_an_archive(tmp_path, monkeypatch, kind):
    fs.configure_cache(block_size=1000)
    monkeypatch.chdir(tmp_path)
    shutil.make_archive("top", kind, MODULE)
    shutil.make_archive("nested", kind, FILES, "module")
    check_module(f"{kind}://::top.{kind}")
    model = check_module(f"{kind}://module::file://{tmp_path}/nested.{kind}")
    with pytest.raises(errors.PermissionDeniedError, match="read-only"):
        model.session.save(f"{kind}://saved/model::top.{kind}")


def constant_graph(value):
    with rt.Graph() as graph:
        rt.constant(value, name="c")
    return rt.GraphToGraphDef(graph)


@pytest.mark.parametrize("form", ["zip", "gztar"])
def test_an_archive_is_not_kept_open(tmp_path, form):
    archive = shutil.make_archive(tmp_path / "model", form, MODULE)
    check_module(f"{form[-3:]}://::{archive}")
    assert archive not in [os.path.realpath(entry.path) for entry in os.scandir("/proc/self/fd")]


def test_an_archive_written_again_with_the_same_size_and_time(tmp_path):
    for value in (1, 2):
        with zipfile.ZipFile(tmp_path / f"{value}.zip", "w") as archive:
            archive.writestr("g.pb", constant_graph(value))
        os.utime(tmp_path / f"{value}.zip", (1, 1))
        os.replace(tmp_path / f"{value}.zip", tmp_path / "m.zip")
        assert rt.Session(rt.load_graph(f"zip://g.pb::{tmp_path}/m.zip")).run("c:0") == value


def test_a_model_comes_from_its_store_when_that_tells_no_change(watched):
    info = watched.info
    watched.info = lambda *arguments: info(*arguments) | {"created": None}
    for value in (1, 2):
        watched().pipe_file("/g.pb", constant_graph(value))
        assert rt.Session(rt.load_graph("watched://g.pb")).run("c:0") == value


def test_a_zip_in_a_store_may_change(tmp_path, remote):
    url = f"{remote}/model.zip"
    with pytest.raises(errors.NotFoundError):
        rt.load_saved_model(f"zip://::{url}")
    write(url, b"not a zip")
    with pytest.raises(errors.DataLossError):
        rt.load_saved_model(f"zip://::{url}")
    fs.copy(shutil.make_archive(tmp_path / "model", "zip", MODULE), url, overwrite=True)
    check_module(f"zip://::{url}")


def test_a_saved_model_on_a_server_that_ignores_ranges(website):
    fs.configure_cache(block_size=1000)
    check_module(f"{website}/module/saved_model.pb?token=1")
    check_module(f"{website}/module")
    with pytest.raises(errors.NotFoundError):
        rt.load_graph(f"{website}/missing.pb")


@pytest.mark.parametrize("name", ["graph.pb", "graph.pbtxt"])
def test_a_graph_is_saved_and_loaded(remote, name):
    for value in (1, 2):
        with rt.Graph() as graph:
            rt.constant(value, name="c")
        rt.save_graph(graph, f"{remote}/new/{name}")
        assert rt.Session(rt.load_graph(f"{remote}/new/{name}")).run("c:0") == value
    assert read(f"{remote}/new/{name}").startswith(b"node {") == name.endswith("txt")
    with pytest.raises(errors.NotFoundError, match=f"holds '{name}'"):
        rt.load_graph(f"{remote}/new/other.pb")


def test_a_failed_save_leaves_the_old_checkpoint(watched):
    variable = rt.Variable(1.0, name="v")
    rt.eager.save_variables("watched://run/model", [variable])
    variable.assign(2.0)
    watched.put_file = None
    with pytest.raises(errors.UnknownError):
        rt.eager.save_variables("watched://run/model", [variable])
    assert rt.CheckpointReader("watched://run/model.index").get_tensor("v") == 1
    assert len(fs.list_dir("watched://run")) == 2


def test_commands_take_urls(memory, capsys):
    model = upload(FILES / "two_graphs", f"{memory}/model")
    assert dump.main([model, "--freeze", "-o", f"{memory}/frozen.pb"]) == 0
    assert "VariableV2" not in {op.type for op in rt.load_graph(f"{memory}/frozen.pb")}
    assert dump.main([f"{model}/variables", "-o", f"{memory}/weights.json"]) == 0
    assert json.loads(read(f"{memory}/weights.json"))["variables"]
    assert dump.main([model, "-o", f"{memory}/page.html"]) == 0
    np.save(row := io.BytesIO(), np.int32(1))
    feed = write(f"{memory}/row.npy", row.getvalue())
    assert run.main([model, "--feed", f"row={feed}", "-o", f"{memory}/out.npz"]) == 0
    assert np.load(io.BytesIO(read(f"{memory}/out.npz")))["y"].tolist() == [6, 9]
    assert dump.main([model, "--freeze", "-o", f"{model}/saved_model.pb"]) == 1
    assert "the model itself" in capsys.readouterr().err


def test_local_files_do_not_import_fsspec(tmp_path):
    script = f"""if True:
        import sys, graphrt as rt
        rt.load_saved_model({f"file://{MODULE}"!r}).session.save({str(tmp_path / "a" / "m")!r})
        rt.fs.delete_recursively({str(tmp_path / "a")!r})
        assert "fsspec" not in sys.modules
    """
    assert subprocess.run([sys.executable, "-c", script]).returncode == 0


def test_a_model_reads_only_its_own_folder(watched):
    graph = rt.load_graph(upload(MODULE, "watched://model"))
    secret = write("watched://model-2/words.txt", b"secret\n")
    with graph:
        table = ops.HashTableV2(key_dtype=rt.string, value_dtype=rt.int64)
        fill = ops.InitializeTableFromTextFileV2(table, secret, key_index=-2, value_index=-1)
    watched.reads.clear()
    with pytest.raises(errors.PermissionDeniedError, match="allow_paths"):
        rt.Session(graph).run(fill)
    assert watched.reads == []
    rt.Session(graph, allow_paths="watched://model-2").run(fill)
    assert [path for path, *_ in watched.reads] == ["/model-2/words.txt"]


def test_checkpoint_ops_need_leave_for_a_url(memory):
    with rt.Graph() as graph:
        save = ops.SaveV2(f"{memory}/run/model", ["v"], [""], [rt.constant(3.0)])
        (restored,) = ops.RestoreV2(f"{memory}/run/model", ["v"], [""], dtypes=[rt.float32])
    for fetch in (save, restored):
        with pytest.raises(errors.PermissionDeniedError):
            rt.Session(graph, allow_paths=["/", f"{memory}/other"]).run(fetch)
    assert fs.list_dir(memory) == []
    session = rt.Session(graph, allow_paths=[f"{memory}/run"])
    session.run(save)
    assert session.run(restored) == 3


@pytest.mark.parametrize(
    ("folder", "name"),
    [
        ("memory://m", "memory://m2/a"),
        ("memory://m", "memory://m/../a"),
        ("memory://m", "memory://m/%2e%2E/a"),
        ("memory://m", "memory://m/..%252fa"),
        ("memory://m", "memory://m/..\\a"),
        ("memory://m", "memory://m/.\t./a"),
        ("memory://m", "memory://m/a::memory://b"),
        ("memory://m", "simplecache::memory://m/a"),
        ("memory://m", "watched://m/a"),
        ("memory://m", "/m/a"),
        ("memory://m", "file:///m/a"),
        ("zip://::/m.zip", "zip://a::/other.zip"),
        ("zip://::/m.zip", "zip://a::/m.zip::memory://b"),
        ("zip://m::/m.zip", "zip://a::/m.zip"),
        ("/", "memory://m/a"),
    ],
)
def test_no_spelling_leaves_the_folder(folder, name):
    with pytest.raises(errors.PermissionDeniedError):
        Context([folder]).checked_path(name)


def test_a_web_folder_is_bound_to_its_host_and_query(website):
    context = Context([f"{website}/?token=1"])
    assert str(context.checked_path(f"{website}/a?token=1")) == f"{website}/a?token=1"
    for name in (f"{website}0/a?token=1", f"{website}/a?token=2"):
        with pytest.raises(errors.PermissionDeniedError):
            context.checked_path(name)
    with pytest.raises(errors.PermissionDeniedError, match="may not write"):
        context.checked_path(f"{website}/a?token=1", write=True)
