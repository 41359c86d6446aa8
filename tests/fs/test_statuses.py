"""What web servers and S3 answer, and the errors that stand for it."""

import datetime
import http.server
import threading
from pathlib import Path

import fsspec
import pytest

import graphrt as rt
from graphrt import errors, fs
from tests.fs.support import read, write

FILES = Path(__file__).parent.parent / "data" / "tensorflow"
KINDS = {
    errors.InvalidArgumentError: [400, 418],
    errors.PermissionDeniedError: [401, 403, 451],
    errors.UnavailableError: [408, 429, 500, 502, 503, 504],
    errors.UnimplementedError: [501],
}
STATUSES = [(status, kind) for kind, statuses in KINDS.items() for status in statuses]


class Handler(http.server.SimpleHTTPRequestHandler):
    """Serves the test data, unless the server's `rule` gives a status. 0 hangs up."""

    def __init__(self, *arguments):
        super().__init__(*arguments, directory=FILES)

    def send_head(self):
        if (status := self.server.rule(self)) is None:
            return super().send_head()
        if status:
            self.send_response(status)
            self.send_header("Content-Length", "0")
            self.end_headers()

    def log_message(self, *_):
        pass


@pytest.fixture
def server(monkeypatch):
    pytest.importorskip("aiohttp")
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.url = f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield server
        server.shutdown()


@pytest.fixture(params=["http", "s3"])
def folder(request, server, monkeypatch):
    """The SavedModel on that server."""
    if request.param == "http":
        return f"{server.url}/module"
    request.getfixturevalue("s3_server")  # for its environment
    monkeypatch.setattr("s3fs.S3FileSystem.retries", 1)
    settings = {"endpoint_url": server.url, "config_kwargs": {"retries": {"total_max_attempts": 1}}}
    monkeypatch.setitem(fsspec.config.conf, "s3", settings)
    return "s3://module"


def test_a_refusal_is_no_missing_file(server, folder):
    for status, kind in STATUSES:
        server.rule = lambda _, status=status: status
        for use in (fs.exists, fs.stat, read, rt.load_graph, rt.CheckpointReader):
            with pytest.raises(kind):
                use(f"{folder}/saved_model.pb")
        with pytest.raises(kind):
            rt.load_saved_model(folder)


def test_a_refusal_in_the_middle_of_a_read(server, folder):
    for status, kind in [*STATUSES, (412, errors.AbortedError), (0, errors.UnavailableError)]:
        server.rule = lambda request, status=status: status if request.command == "GET" else None
        with pytest.raises(kind):
            read(f"{folder}/saved_model.pb")


@pytest.mark.parametrize("status", [404, 410])
def test_a_missing_file(server, status):
    server.rule = lambda _: status
    assert not fs.exists(f"{server.url}/model.pb")


def test_a_server_that_hangs_up(server):
    server.rule = lambda _: 0
    with pytest.raises(errors.UnavailableError):
        fs.exists(f"{server.url}/model.pb")


@pytest.mark.parametrize(("status", "kind"), [STATUSES[3], STATUSES[-2]])
def test_weights_that_are_refused_are_not_missing(server, status, kind):
    server.rule = lambda request: status if "variables" in request.path else None
    assert rt.load_graph(f"{server.url}/module").node_count
    with pytest.raises(kind, match=str(status)):
        rt.load_saved_model(f"{server.url}/module")


def test_a_server_that_refuses_the_names_that_it_lacks(server):
    def rule(request):
        request.path = request.path.replace("/signed", "/module/saved_model.pb")
        return None if (FILES / request.path[1:]).is_file() else 403

    server.rule = rule
    assert rt.load_graph(f"{server.url}/signed").node_count
    assert rt.load_saved_model(f"{server.url}/module").signatures
    assert rt.CheckpointReader(f"{server.url}/kinds/all.index").get_tensor("word") == b"one"


def test_one_time_in_two_zones_is_no_change(watched):
    path, info = write("watched://a/b"), watched.info
    zones = (datetime.timezone(datetime.timedelta(hours=hours)) for hours in range(20))

    def in_another_zone(*arguments):
        found = info(*arguments)
        return found | {"created": found["created"].astimezone(next(zones))}

    watched.info = in_another_zone
    assert read(path) == b"data"


def test_an_outdated_listing_from_another_thread_is_not_believed(s3, monkeypatch):
    write(f"{s3}/d/x", b"old")
    filesystem, name = fsspec.core.url_to_fs(f"{s3}/d")
    outdated = filesystem.ls(name, detail=True)
    write(f"{s3}/d/x", b"newer")
    write(f"{s3}/d/y")
    filesystem.dircache[name] = outdated
    monkeypatch.setattr(type(filesystem), "invalidate_cache", lambda *_: None)
    assert (read(f"{s3}/d/x"), fs.exists(f"{s3}/d/y")) == (b"newer", True)
