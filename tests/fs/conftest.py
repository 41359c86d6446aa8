import itertools
import os
import subprocess
import sys

import fsspec
import pytest
from fsspec.implementations.memory import MemoryFileSystem

import graphrt as rt
from graphrt.fs import cache

S3_SERVER = """
import sys
from moto.server import ThreadedMotoServer
server = ThreadedMotoServer(ip_address="127.0.0.1", port=0, verbose=False)
server.start()
print(server.get_host_and_port()[1], flush=True)
sys.stdin.read()
"""
# With these, the client asks no file, proxy or metadata service for its settings.
S3_ENVIRONMENT = {
    "AWS_ACCESS_KEY_ID": "dummy",
    "AWS_SECRET_ACCESS_KEY": "dummy",
    "AWS_DEFAULT_REGION": "us-east-1",
    "AWS_EC2_METADATA_DISABLED": "true",
    "AWS_CONFIG_FILE": os.devnull,
    "AWS_SHARED_CREDENTIALS_FILE": os.devnull,
    "no_proxy": "127.0.0.1",
}
_numbers = itertools.count()


@pytest.fixture(autouse=True)
def own_cache(monkeypatch):
    monkeypatch.setattr(cache, "shared", cache.BlockCache())


@pytest.fixture(scope="session")
def s3_server():
    pytest.importorskip("s3fs")
    pytest.importorskip("moto")
    with pytest.MonkeyPatch.context() as patch:
        for name in [name for name in os.environ if name.startswith("AWS_")]:
            patch.delenv(name)
        for name, value in S3_ENVIRONMENT.items():
            patch.setenv(name, value)
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
        with subprocess.Popen([sys.executable, "-c", S3_SERVER], **pipes) as server:
            endpoint = f"http://127.0.0.1:{int(server.stdout.readline())}"
            patch.setitem(fsspec.config.conf, "s3", {"endpoint_url": endpoint})
            yield endpoint
            server.terminate()


@pytest.fixture
def s3(s3_server):
    bucket = f"s3://bucket-{next(_numbers)}"
    rt.fs.create_dir(bucket)
    return bucket


@pytest.fixture
def memory():
    folder = f"memory://folder-{next(_numbers)}"
    rt.fs.create_dir(folder)
    return folder


@pytest.fixture
def local(tmp_path):
    return str(tmp_path)


@pytest.fixture
def watched():
    """The class behind watched://, which notes its reads and can be told to fail."""

    class Watched(MemoryFileSystem):
        store, pseudo_dirs = {}, [""]
        reads, undeletable = [], set()

        def cat_file(self, path, start=None, end=None):
            self.reads.append((path, start, end))
            return super().cat_file(path, start, end)

        def rm_file(self, path):
            if path in self.undeletable:
                raise PermissionError(path)
            super().rm_file(path)

    rt.fs.register_filesystem("watched", Watched, replace=True)
    return Watched


@pytest.fixture(params=["local", "memory", "s3"])
def root(request):
    """An empty directory in each kind of store."""
    return request.getfixturevalue(request.param)
