import errno
import itertools
import os
import threading

import fsspec
import pytest

import graphrt as rt
from graphrt import errors
from graphrt.formats.locating import SAVED_MODEL, saved_model_under
from graphrt.fs import files, folders
from graphrt.fs.remote import Remote

OLD = {"assets/gone.txt": b"old", "variables/variables.index": b"old", "saved_model.pb": b"old"}
NEW = {"assets/new.txt": b"new", "variables/variables.index": b"new", "saved_model.pb": b"new"}


def write(folder, contents):
    writers = {name: lambda file, data=data: file.write(data) for name, data in contents.items()}
    folders.replace_folder(folder, writers, SAVED_MODEL)


def everything(folder):
    return {name[2:]: files.read_bytes(path, 99) for name, path in folders.files_under(folder, ".")}


def as_read(folder):
    """The model that a reader finds."""
    mark = saved_model_under(folder) if files.is_folder(folder) else None
    found = everything(mark.parent) if mark else {}
    return {name: data for name, data in found.items() if name in OLD | NEW}


@pytest.fixture(params=["swapped", "file by file", "url"])
def folder(request, tmp_path, monkeypatch):
    if request.param == "file by file":
        monkeypatch.setattr(folders, "_can_move", lambda *_: False)
    if request.param != "url":
        yield tmp_path / "model"
    else:
        yield files.as_path("memory://folders/model")
        fsspec.filesystem("memory").rm("/folders", recursive=True)


class Faults:
    """Fails the `number`th change to any store; and all after it, as if the process had died."""

    def __init__(self, patch, number, fault, is_lasting):
        self.count = 0

        def failing(real):
            def call(*arguments, **options):
                self.count += 1
                if self.count == number or (is_lasting and self.count > number):
                    raise fault
                return real(*arguments, **options)

            return call

        for name in ("replace", "rename", "mkdir", "rmdir", "unlink", "fsync"):
            patch.setattr(os, name, failing(getattr(os, name)))
        patch.setattr(Remote, "_change", failing(Remote._change))


@pytest.mark.parametrize("before", [{}, OLD], ids=["new", "replaced"])
@pytest.mark.parametrize(
    "fault, is_lasting",
    [
        (OSError(errno.ENOSPC, "full"), False),
        (KeyboardInterrupt(), False),
        (OSError(errno.EIO, "gone"), True),
    ],
    ids=["full", "interrupted", "killed"],
)
def test_a_fault_at_any_step_leaves_one_whole_model(folder, monkeypatch, before, fault, is_lasting):
    monkeypatch.setattr(os, "fsync", lambda _: None)
    for number in itertools.count(1, 3):
        if before:
            write(folder, before)
            assert everything(folder) == before  # with nothing left of the last fault
        elif files.is_folder(folder):
            rt.fs.delete_recursively(folder)
        with monkeypatch.context() as patch:
            faults = Faults(patch, number, fault, is_lasting)
            try:
                write(folder, NEW)
                possible = [NEW]
            except errors.Error:
                possible = [before, NEW] if is_lasting else [before]
            except KeyboardInterrupt:
                possible = [before, NEW]
        assert as_read(folder) in possible, number
        if faults.count < number:
            break
        if possible == [before] and not is_lasting:
            assert everything(folder) == before, number
    assert everything(folder) == NEW and number > 4
    assert files.names_in(folder.parent) == ["model"]


def test_a_folder_that_is_no_model_is_left_alone(folder):
    files.make_folder(folder / "assets")
    with files.replacing(folder / "assets" / "photo") as file:
        file.write(b"mine")
    for target in (folder, folder / "assets" / "photo"):
        with pytest.raises(errors.FailedPreconditionError, match="not a SavedModel"):
            write(target, NEW)
    assert everything(folder) == {"assets/photo": b"mine"}


def test_other_files_in_a_models_folder_stay(folder):
    write(folder, {"fingerprint.pb": b"old", "saved_model.pbtxt": b"old"})
    write(folder / "inner", OLD)
    write(folder, NEW)
    assert everything(folder) == NEW | {f"inner/{name}": data for name, data in OLD.items()}


@pytest.mark.parametrize("has_notes", [False, True])
def test_nothing_is_written_through_a_link_in_the_folder(tmp_path, has_notes):
    write(tmp_path / "source", OLD)
    (tmp_path / "real").mkdir(0o750)
    (tmp_path / "current").symlink_to("real")
    for name in ("assets", "variables", "saved_model.pb", *["notes"] * has_notes):
        (tmp_path / "real" / name).symlink_to(tmp_path / "source" / name)
    write(tmp_path / "current", NEW)
    assert (everything(tmp_path / "source"), everything(tmp_path / "real")) == (OLD, NEW)
    assert (tmp_path / "current").is_symlink() and (
        tmp_path / "real"
    ).stat().st_mode & 0o777 == 0o750


def test_the_working_folder_stays_the_same_one(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for contents in (OLD, NEW):
        write(files.as_path("."), contents)
        assert everything(files.as_path(".")) == contents


def test_threads_take_turns(folder):
    threads = [threading.Thread(target=write, args=(folder, c)) for c in (OLD, NEW, OLD, NEW)]
    for step in ("start", "join"):
        for thread in threads:
            getattr(thread, step)()
    assert everything(folder) in (OLD, NEW)


def test_a_model_is_saved_and_replaced_in_any_store(root):
    weight = rt.Variable(0.0)
    for value in (1.0, 2.0):
        weight.assign(value)
        rt.save_saved_model({"read": rt.function(lambda: weight.read_value())}, f"{root}/model")
        assert rt.load_saved_model(f"{root}/model").signatures["read"]() == {"output_0": value}
        assert rt.fs.list_dir(f"{root}/model") == ["saved_model.pb", "variables"]
