import os

import pytest

from graphrt import errors, fs
from tests.fs.support import read, write


def test_directories(root):
    with pytest.raises(errors.NotFoundError):
        fs.create_dir(f"{root}/a/b")
    for _ in range(2):
        fs.recursively_create_dir(f"{root}/a/b")
    with pytest.raises(errors.AlreadyExistsError):
        fs.create_dir(f"{root}/a/b")
    assert (fs.list_dir(f"{root}/a/"), fs.list_dir(f"{root}/a/b")) == (["b"], [])
    with pytest.raises(errors.FailedPreconditionError):
        fs.delete_dir(f"{root}/a")
    fs.delete_dir(f"{root}/a/b")
    assert fs.stat(f"{root}/a").is_directory
    assert fs.list_dir(f"{root}/a") == []


def test_status_codes(root):
    file, folder, missing = write(f"{root}/file"), f"{root}/folder", f"{root}/missing"
    fs.create_dir(folder)
    look = (fs.stat, fs.list_dir, fs.delete_file, fs.delete_dir, fs.new_random_access_file)
    make = (fs.create_dir, fs.recursively_create_dir, fs.new_writable_file, fs.new_appendable_file)
    for path, calls, error in [
        (missing, (*look, fs.delete_recursively), errors.NotFoundError),
        (f"{file}/a/b", (*look, *make), errors.FailedPreconditionError),
        (file, (fs.list_dir, fs.delete_dir, make[1]), errors.FailedPreconditionError),
        (file, (fs.create_dir,), errors.AlreadyExistsError),
        (folder, (fs.delete_file, look[-1], *make[2:]), errors.FailedPreconditionError),
    ]:
        for call in calls:
            with pytest.raises(error, match=path):
                call(path)
    assert (fs.list_dir(root), read(file)) == (["file", "folder"], b"data")
    assert not fs.exists(f"{file}/a")


def test_writing_appending_and_reading(root):
    path = write(f"{root}/é [1]*", b"old contents")
    with fs.new_writable_file(path) as file:
        file.append("é")
        file.flush()
        assert read(path) == "é".encode()
        file.append(b"01")
    reader = fs.new_random_access_file(path)
    with fs.new_appendable_file(path) as file:
        file.append(b"234")
        assert file.tell() == 7
    with pytest.raises(errors.FailedPreconditionError, match="closed"):
        file.append(b"5")
    assert (reader.read(3, 2), reader.read(5), reader.read(9)) == (b"12", b"34", b"")
    with pytest.raises(errors.OutOfRangeError) as caught:
        reader.read(5, 1 << 60)
    assert caught.value.partial == b"34"
    with pytest.raises(errors.InvalidArgumentError):
        reader.read(-1)
    found = fs.stat(path)
    assert (found.length, found.is_directory) == (7, False)
    assert 1e18 < found.mtime_nsec <= fs.now_nanos()


def test_a_dropped_file_keeps_its_data(memory):
    fs.new_appendable_file(f"{memory}/new").append(b"kept")
    fs.new_writable_file(f"{memory}/empty").close()
    assert (read(f"{memory}/new"), read(f"{memory}/empty")) == (b"kept", b"")


@pytest.mark.parametrize("move", [fs.copy, fs.rename])
def test_copy_and_rename(root, move):
    source, target = write(f"{root}/a[0]", b"new"), write(f"{root}/b*", b"old")
    with pytest.raises(errors.AlreadyExistsError):
        move(source, target)
    with pytest.raises(errors.NotFoundError, match="missing"):
        move(f"{root}/missing", target, overwrite=True)
    with pytest.raises(errors.FailedPreconditionError):
        move(source, root, overwrite=True)
    with pytest.raises(errors.FailedPreconditionError):
        move(source, f"{target}/under")
    move(source, source, overwrite=True)
    move(source, target, overwrite=True)
    assert read(target) == b"new"
    assert fs.list_dir(root) == (["a[0]", "b*"] if move is fs.copy else ["b*"])


def test_two_spellings_of_one_file_are_the_same(memory):
    path = write(f"{memory}/a")
    fs.rename(path, path.replace("://", ":///"), overwrite=True)
    assert read(path) == b"data"


def test_a_tree_moves_within_and_between_stores(root, watched):
    fs.recursively_create_dir(f"{root}/a/b/empty")
    write(f"{root}/a/b/file")
    with pytest.raises(errors.FailedPreconditionError, match="into itself"):
        fs.rename(f"{root}/a", f"{root}/a/b/c")
    fs.rename(f"{root}/a", f"{root}/c")
    fs.rename(f"{root}/c", "watched://d")
    assert fs.list_dir(root) == []
    assert fs.list_dir("watched://d/b") == ["empty", "file"]
    assert read("watched://d/b/file") == b"data"


def test_glob(root):
    for name in ("a/x1", "a/x2", "b/x1", "b/y*"):
        fs.recursively_create_dir(f"{root}/{name[0]}")
        write(f"{root}/{name}")
    write(f"{root}/c")
    for pattern, names in {
        "*": "a b c",
        "*/x?": "a/x1 a/x2 b/x1",
        "[^a]/x1": "b/x1",
        "b/?\\*": "b/y*",
        "a/x2": "a/x2",
        "none/*": "",
    }.items():
        assert fs.glob(f"{root}/{pattern}") == [f"{root}/{name}" for name in names.split()]


def test_delete_recursively_spares_neighbours(root):
    fs.recursively_create_dir(f"{root}/a*/b/empty")
    for name in ("a*/b/file", "a*/file", "ab", "lone"):
        write(f"{root}/{name}")
    fs.delete_recursively(f"{root}/a*")
    fs.delete_recursively(f"{root}/lone")
    assert fs.list_dir(root) == ["ab"]


def test_delete_recursively_follows_no_link(tmp_path):
    for name in ("tree", "precious"):
        fs.create_dir(tmp_path / name)
    write(tmp_path / "precious" / "file")
    for link in ("tree/link", "link"):
        os.symlink(tmp_path / "precious", tmp_path / link)
    os.symlink("nowhere", tmp_path / "tree" / "dangling")
    fs.delete_recursively(f"file://{tmp_path}/tree")
    fs.delete_recursively(f"{tmp_path}/link/")
    assert fs.glob(tmp_path / "*" / "*") == [str(tmp_path / "precious" / "file")]


def test_delete_recursively_reports_what_is_left(watched):
    for name in ("a/stuck", "a/free", "b/free"):
        write(f"watched://top/{name}")
    watched.undeletable.add("/top/a/stuck")
    with pytest.raises(errors.PermissionDeniedError, match=r"files left \(1\)") as caught:
        fs.delete_recursively("watched://top")
    assert caught.value.undeleted_files == ["watched://top/a/stuck"]
    assert caught.value.undeleted_dirs == ["watched://top", "watched://top/a"]
    assert list(watched.store) == ["/top/a/stuck"]


def test_a_missing_bucket_is_not_created_in_passing(s3):
    with pytest.raises(errors.NotFoundError, match="no such bucket"):
        fs.recursively_create_dir(f"{s3}-slip/a")
    with pytest.raises(errors.NotFoundError):
        write(f"{s3}-slip/a")
    assert not fs.exists(f"{s3}-slip")


@pytest.mark.parametrize("path", ["", None, "a\0", "memory://a/../b", "file://"])
def test_bad_paths(path):
    with pytest.raises(errors.InvalidArgumentError):
        fs.delete_recursively(path)
