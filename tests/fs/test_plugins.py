import zipfile

import fsspec
import pytest
from fsspec.registry import known_implementations

from graphrt import errors, fs
from graphrt.fs import schemes
from tests.fs.support import read, write


def test_a_scheme_is_registered_once(watched):
    fs.register_filesystem("watched", watched)
    assert "watched" in fs.registered_schemes()
    for scheme in ("watched", "s3", "file"):
        with pytest.raises(errors.AlreadyExistsError):
            fs.register_filesystem(scheme, fsspec.AbstractFileSystem)
    for scheme, filesystem in [("a://", watched), ("other", watched()), (None, watched)]:
        with pytest.raises(errors.InvalidArgumentError):
            fs.register_filesystem(scheme, filesystem)


def test_entry_points(tmp_path, monkeypatch, request):
    (tmp_path / "plugin-1.dist-info").mkdir()
    (tmp_path / "plugin-1.dist-info" / "METADATA").write_text("Name: plugin\nVersion: 1\n")
    (tmp_path / "plugin-1.dist-info" / "entry_points.txt").write_text(
        "[graphrt.filesystems]\n"
        "plugged = fsspec.implementations.memory:MemoryFileSystem\n"
        "broken = fsspec:Nothing\n"
    )
    monkeypatch.syspath_prepend(tmp_path)
    schemes._entry_points.cache_clear()
    request.addfinalizer(schemes._entry_points.cache_clear)
    assert read(write("plugged://by/entry-point")) == b"data"
    with pytest.raises(errors.FailedPreconditionError, match="fsspec:Nothing"):
        fs.exists("broken://a")


def test_an_unknown_scheme_lists_the_known_ones(monkeypatch):
    with pytest.raises(errors.UnimplementedError, match=r"(?s)'qqq'.*memory.*install the package"):
        fs.exists("qqq://a")
    monkeypatch.setitem(known_implementations, "absent", {"class": "no.Fs", "err": "Install no"})
    for url in ("absent://a", "zip://a::absent://b.zip"):
        with pytest.raises(errors.UnimplementedError, match=r"(?s)memory.*Install no"):
            fs.exists(url)


@pytest.mark.parametrize(
    ("fault", "error"),
    [
        (ConnectionError(), errors.UnavailableError),
        (TimeoutError(), errors.UnavailableError),
        (PermissionError(), errors.PermissionDeniedError),
        (NotImplementedError(), errors.UnimplementedError),
        (zipfile.BadZipFile(), errors.DataLossError),
        (KeyError("odd"), errors.UnknownError),
    ],
)
def test_a_failure_is_not_taken_for_a_missing_file(watched, fault, error):
    def fail(*_):
        raise fault

    watched.info = fail
    with pytest.raises(error, match="watched://a"):
        fs.exists("watched://a")


def test_a_filesystem_that_cannot_copy_still_moves(watched):
    watched.cp_file = fsspec.AbstractFileSystem.cp_file
    fs.copy(write("watched://a"), "watched://b")
    fs.rename("watched://b", "watched://c")
    assert (fs.list_dir("watched://"), read("watched://c")) == (["a", "c"], b"data")


def test_a_filesystem_without_directories_gains_no_stray_file(watched):
    watched.mkdir = fsspec.AbstractFileSystem.mkdir
    fs.recursively_create_dir("watched://a/b")
    write("watched://a/b/file")
    assert list(watched.store) == ["/a/b/file"]
    with pytest.raises(errors.FailedPreconditionError):
        fs.create_dir("watched://a/b/file/c")
    fs.delete_recursively("watched://a")
    assert fs.list_dir("watched://") == []


def test_a_failed_upload_can_be_tried_again(watched):
    file = fs.new_writable_file("watched://a")
    file.append(b"data")
    watched.put_file = None
    with pytest.raises(errors.UnknownError):
        file.close()
    del watched.put_file
    file.close()
    assert read("watched://a") == b"data"
