import shutil
from pathlib import Path

import pytest

import graphrt as rt
from graphrt import errors
from graphrt.formats.models import read_model

FILES = Path(__file__).parents[1] / "data" / "tensorflow"


@pytest.fixture
def folder(tmp_path):
    return shutil.copytree(FILES / "module", tmp_path / "modèle one")


@pytest.mark.parametrize("optimize", [True, False])
def test_signatures_share_variables_tables_and_assets(folder, optimize):
    signatures = rt.load_saved_model(folder, optimize=optimize).signatures
    assert list(signatures) == ["look_up", "score"]
    first = signatures["score"](x=[[1, 1]], bias=10)
    second = signatures["score"](bias=0, x=[[2, 3]])
    assert (first["y"].tolist(), first["calls"]) == ([[11, 12]], 1)
    assert (second["y"].tolist(), second["calls"]) == ([[2, 6]], 2)
    found = signatures["look_up"](["bee", "ant", "cat"])
    assert (found["ids"].tolist(), found["seen"].tolist()) == ([1, 0, -1], [0, 7, 0])


def test_saving_over_the_models_variables_keeps_its_state(folder):
    model = rt.load_saved_model(folder)
    keys = rt.CheckpointReader(folder).get_variable_to_shape_map()
    model.signatures["score"](x=[[1, 1]], bias=0)
    model.session.save(folder / "variables" / "variables")
    assert rt.CheckpointReader(folder).get_variable_to_shape_map() == keys
    assert rt.load_saved_model(folder).signatures["score"](x=[[1, 1]], bias=0)["calls"] == 2


def test_tags_choose_the_graph():
    served = rt.load_saved_model(FILES / "two_graphs")
    assert served.signatures["serving_default"](row=1)["y"].tolist() == [6, 9]
    assert rt.load_saved_model(FILES / "two_graphs", ["train"]).signatures == {}
    with pytest.raises(errors.NotFoundError, match=r"(?s)\['gpu'\].*\['train'\] or \['serve'\]"):
        rt.load_saved_model(FILES / "two_graphs", "gpu")


def test_the_file_or_a_folder_of_versions_stands_for_the_model(tmp_path):
    shutil.copytree(FILES / "module", tmp_path / "9")
    shutil.copytree(FILES / "two_graphs", tmp_path / "10")
    for path in (tmp_path, tmp_path / "10" / "saved_model.pb"):
        assert list(rt.load_saved_model(path).signatures) == ["serving_default"]


def test_read_model_describes_without_running():
    model = read_model(FILES / "module")
    assert (model.format, model.tags) == ("SavedModel", ("serve",))
    assert model.signatures["score"].inputs["x"].shape == [None, 2]
    assert list(model.assets.values()) == ["words.txt"]
    assert {"weight", "calls"} <= {node.name for node in model.variables}
    meta = read_model(FILES / "partitioned" / "model.meta")
    assert (meta.format, meta.checkpoint) == ("MetaGraphDef", FILES / "partitioned" / "model")


def test_a_text_model_lists_its_assets(tmp_path):
    (tmp_path / "saved_model.pbtxt").write_text("""
        saved_model_schema_version: 1
        meta_graphs {
          collection_def { key: "saved_model_assets" value { any_list { value {
            [type.googleapis.com/tensorflow.AssetFileDef] {
              tensor_info { name: "path:0" } filename: "words.txt"
            }
          } } } }
          object_graph_def { nodes { } }
        }""")
    assert read_model(tmp_path).assets == {"path:0": "words.txt"}


def test_wrong_names_are_answered_with_the_right_ones():
    signatures = rt.load_saved_model(FILES / "module").signatures
    with pytest.raises(errors.NotFoundError, match="'look_up', 'score'"):
        signatures["serving_default"]
    with pytest.raises(errors.InvalidArgumentError, match="did you mean 'bias'"):
        signatures["score"](x=[[1, 1]], bais=0)
    with pytest.raises(errors.InvalidArgumentError, match="needs the input 'bias'"):
        signatures["score"](x=[[1, 1]])
    with pytest.raises(errors.InvalidArgumentError, match="by name"):
        signatures["score"]([[1, 1]], 0)


@pytest.mark.parametrize(
    "name",
    [
        "saved_model.pb",
        "assets/words.txt",
        "variables/variables.index",
        "variables/variables.data-00000-of-00001",
    ],
)
def test_a_missing_part_is_named_with_what_is_there(folder, name):
    (folder / name).rename((folder / name).with_name("misplaced"))
    with pytest.raises(errors.NotFoundError, match=f"(?s){Path(name).name}.*'misplaced'"):
        rt.load_saved_model(folder)


def test_an_asset_name_cannot_leave_the_folder(folder):
    (folder.parent / "abc").write_text("private\n")
    file = folder / "saved_model.pb"
    file.write_bytes(file.read_bytes().replace(b"words.txt", b"../../abc"))
    with pytest.raises(errors.PermissionDeniedError, match="outside"):
        rt.load_saved_model(folder)


def test_an_asset_that_links_outside_needs_permission(folder, tmp_path):
    (tmp_path / "store").mkdir()
    asset = folder / "assets" / "words.txt"
    asset.symlink_to(asset.rename(tmp_path / "store" / "words"))
    with pytest.raises(errors.PermissionDeniedError, match="allow_paths"):
        rt.load_saved_model(folder)
    model = rt.load_saved_model(folder, allow_paths=[tmp_path / "store"])
    assert model.signatures["look_up"](["bee"])["ids"].tolist() == [1]


def test_another_format_is_refused():
    with pytest.raises(errors.InvalidArgumentError, match="load_graph"):
        rt.load_saved_model(FILES / "partitioned" / "model.meta")
