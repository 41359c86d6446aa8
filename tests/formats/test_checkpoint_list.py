"""A save joins the list that a Saver or a CheckpointManager keeps."""

import pytest
from google.protobuf import text_format

import graphrt as rt
from graphrt.formats.checkpoint.layout import BUNDLE


def list_after_saving(folder, name, **state):
    before = BUNDLE.CheckpointState(model_checkpoint_path="m-2", **state)
    (folder / "checkpoint").write_text(text_format.MessageToString(before))
    rt.eager.save_variables(folder / name, [rt.Variable(1.0)])
    after = text_format.Parse((folder / "checkpoint").read_text(), BUNDLE.CheckpointState())
    assert after.model_checkpoint_path == name
    assert after.last_preserved_timestamp == before.last_preserved_timestamp
    return after.all_model_checkpoint_paths, after.all_model_checkpoint_timestamps


@pytest.mark.parametrize(("before", "kept"), [([5, 6], [5, 6]), ([5], [5, 4]), ([], [4, 4])])
def test_a_managers_list_has_a_time_for_each_path(tmp_path, before, kept):
    paths, times = list_after_saving(
        tmp_path,
        "m-3",
        all_model_checkpoint_paths=["m-1", "m-2"],
        all_model_checkpoint_timestamps=before,
        last_preserved_timestamp=4,
    )
    assert paths == ["m-1", "m-2", "m-3"]
    assert times[:-1] == kept and times[-1] > 6


@pytest.mark.parametrize("spelling", ["m-1", "./m-1", "{}/m-1", "file://{}/m-1"])
def test_a_checkpoint_saved_again_moves_to_the_end_of_a_savers_list(tmp_path, spelling):
    listed = [spelling.format(tmp_path), "/elsewhere/m-1", "m-2"]
    paths, times = list_after_saving(tmp_path, "m-1", all_model_checkpoint_paths=listed)
    assert (paths, times) == (["/elsewhere/m-1", "m-2", "m-1"], [])
