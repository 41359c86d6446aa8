import itertools
import re
from collections import Counter
from pathlib import Path

import numpy as np
import pytest

import graphrt as rt
from graphrt import ops
from graphrt.cli.slow_nodes import numpy_facts
from tests.backends.cuda.conftest import cupy  # noqa: F401
from tests.cli import chromium
from tools.check_jax import build, stored

SHARED_MODELS = Path(__file__).parents[3] / "shared" / "conformance" / "models"
JAX_PROGRAMS = Path(__file__).parents[1] / "data" / "jax" / "0.10.2.npz"
DESKTOP = {"deviceScaleFactor": 1, "mobile": False}
PAGE_NUMBERS = itertools.count()


@pytest.fixture(scope="module")
def browser(tmp_path_factory):
    if chromium.PROGRAM is None:
        pytest.skip("there is no chromium on PATH")
    browser = chromium.Browser(tmp_path_factory.mktemp("profile"))
    yield browser
    browser.close()


@pytest.fixture
def browse(browser, dump):
    """Opens the page that a command writes."""

    def browse(*arguments, command=dump, fragment=""):
        name = f"page{next(PAGE_NUMBERS)}.html"
        outcome = command(*arguments, "-o", name)
        assert outcome.status == 0, outcome.err
        browser.open(name, fragment)
        return browser

    browser.errors.clear()
    yield browse
    assert browser.errors == []


@pytest.fixture
def functions(saved):
    """A loop of two values, a branch, and a loop that the output does not need."""
    with rt.Graph() as graph:
        x = rt.placeholder(rt.float32, [], name="x")

        def step(a, b):
            return ops.Sin(b, name="z_wave"), ops.Square(a, name="a_squared")

        a, b = rt.while_loop(lambda a, _: a < 0.0, step, (x, x + 1.0), name="turns")
        ops.Identity(rt.cond(a < b, lambda: ops.Neg(a, name="shift"), lambda: b), name="y")
        rt.while_loop(lambda v: v < 9.0, lambda v: [ops.Cos(v, name="idle_wave")], [x])
    return saved(graph), "--fetch", "y"


@pytest.fixture
def dataflow_loop(saved):
    """A TF1 loop, whose body is long enough for its way back to have boxes to avoid."""
    with rt.Graph() as graph:
        x = rt.placeholder(rt.float32, [2], name="x")
        start = ops.Enter(x, frame_name="loop", name="loop/enter")
        value, _ = ops.Merge([start, start], name="loop/merge")
        goes_on = ops.LoopCond(ops.IsFinite(ops.L2Loss(value)), name="loop/cond")
        done, inner = ops.Switch(value, goes_on, name="loop/switch")
        wide = ops.Exp(inner, name="loop/body/a_name_so_long_that_its_box_is_wide")
        value.op.set_input(1, ops.NextIteration(wide * inner, name="loop/next"))
        ops.Identity(ops.Exit(done, name="loop/exit"), name="y")
    return saved(graph)


@pytest.fixture
def tangled(saved):
    """A chain that leaves scopes and comes back to them, with constants named for later ones."""
    with rt.Graph() as graph:
        value = rt.placeholder(rt.float32, [2], name="x")
        for index, scope in enumerate(["a", "a", "b/c", "b/c", "a", "a", "b/d", "b/c", "e", "e"]):
            weight = rt.constant([index + 2.0, 1.0], name=f"e/weight{index}")
            value = ops.Pow(value, weight, name=f"{scope}/n{index}")
    return saved(graph)


def check_against_summary(browse, dump, *arguments):
    page = browse(*arguments)
    shown = page("summaryShown()")
    head, *blocks = dump(*arguments).out.split("\n\n")
    printed = {"": head}
    for title, _, rows in (block.partition("\n") for block in blocks):
        printed[title.partition("  ")[0]] = rows
    printed.pop("Passes", None)
    assert shown.keys() == printed.keys()
    for title, text in printed.items():
        words = Counter(" ".join(itertools.chain(*shown[title])).split())
        whole = re.sub(r"(\.\.\. )?and [\d,]+ more(;.*)?$", "", text, flags=re.MULTILINE)
        assert Counter(whole.split()) <= words
        assert Counter(text.split()) == words or whole != text or title == "In NumPy"
    assert page("opCounts()") == {op: int(count.replace(",", "")) for count, op in shown["Ops"]}
    keys = [
        sorted(name.removesuffix(":0") for name, *rest in rows if rest)
        for rows in (shown["Inputs"], shown.get("Outputs") or shown["Likely outputs"])
    ]
    assert page("endsDrawn()") == keys
    assert page("faultsEverywhere()") == []


def test_the_page_refers_to_nothing_outside(dump, dense):
    page = dump(dense, "--format", "html").out
    assert not re.search(r"https?:|\bsrc=|\bhref=|url\(|@import", page)


@pytest.mark.parametrize("model", ["dense", "loop", "dataflow_loop", "tangled"])
def test_the_page_agrees_with_the_summary(browse, dump, request, model):
    check_against_summary(browse, dump, request.getfixturevalue(model))


@pytest.mark.parametrize("words", ["module", "module --optimize", "partitioned/model.meta"])
def test_the_page_agrees_on_tensorflows_files(browse, dump, tensorflow_files, words):
    model, *more = words.split()
    check_against_summary(browse, dump, tensorflow_files / model, *more)


@pytest.mark.parametrize("folder", sorted(SHARED_MODELS.glob("*/*/")), ids=lambda path: path.name)
def test_the_page_agrees_on_published_models(browse, dump, folder, monkeypatch):
    planned = []

    def plan_once(*arguments):
        planned[:] = planned or [numpy_facts(*arguments)]
        return planned[0]

    monkeypatch.setattr("graphrt.cli.dump.numpy_facts", plan_once)
    names = ("model", "model.pb", "model.ckpt.meta")
    check_against_summary(browse, dump, next(folder / n for n in names if (folder / n).exists()))


def test_a_variable_shows_what_it_holds(browse, saved):
    with rt.Graph() as graph:
        handle = ops.VarHandleOp(dtype=rt.float32, shape=[2, 3], shared_name="w", name="w")
        ops.AddV2(rt.placeholder(rt.float32, []), ops.ReadVariableOp(handle, dtype=rt.float32))
    page = browse(saved(graph))
    assert page("pathsOf('.box.constant')") == []
    page.click("button('w')")
    assert page("textsOf('text', box('w'))") == ["w", "VarHandleOp [2,3]"]
    assert "resource<float32[2, 3]>" in page("byId('details').innerText")


def test_scopes_make_no_cycles_with_or_without_constants(browse, tangled):
    page = browse(tangled)
    before = page("chain()")
    assert [name.rpartition("/")[2] for name in before] == ["x", *(f"n{i}" for i in range(10))]
    assert {"▾ a (1/2)", "▾ a (2/2)", "▾ e"} <= set(page("textsOf('#titles text')"))
    page.press("c", "f")
    assert page("[chain(), all('.box.constant').length, faults()]") == [before, 10, []]


def test_a_loop_shows_its_way_back_and_the_outputs_of_its_switch(browse, dataflow_loop):
    page = browse(dataflow_loop)
    back = "drawn.edges.filter((e) => e.kind === 'back').map((e) => [e.source.path, e.target.path])"
    assert page(back) == [["loop/next", "loop/merge"]]
    assert page("textsOf('.outlet', box('loop/switch'))") == ["false", "true"]
    starts = page(
        """Object.fromEntries(drawn.edges.filter((e) => e.source.path === "loop/switch")
             .map((e) => [e.target.node.op, Math.sign(e.fromX)]))"""
    )
    assert starts == {"Exit": -1, "Exp": 1, "Mul": 1}
    page.click("box('loop/switch')")
    rows = page("cellsOf('Outputs and their users', '#details')")
    assert rows[:3] == [["false", "float32[2]"], ["loop/exit", "Exit"], ["true", "float32[2]"]]


def test_the_mouse_folds_pans_and_zooms(browse, dense):
    page = browse(dense)
    assert page("chain()") == ["x", "layer/product", "layer/biased", "down", "up", "y"]
    page.click("box('layer/product')")
    assert page("cellsOf('Inputs', '#details')")[1][:2] == ["layer/weights", "float32[3, 2]"]
    page.click("box('layer/')")
    assert page("chain()") == ["x", "down", "up", "y"]
    page.click("box('layer/')", times=2)
    assert "layer/product" in page("chain()")
    before = page("({ ...view })")
    for kind, x in (("Pressed", 10), ("Moved", 60), ("Released", 60)):
        page.mouse(kind, x, 300, button="left")
    assert page("view.x") == pytest.approx(before["x"] + 50)
    page("canvas.dispatchEvent(new WheelEvent('wheel', { deltaY: -200 }))")
    assert page("view.scale") > 1.2 * before["scale"]


def test_keys_work_after_a_search_and_after_a_control(browse, dense):
    page = browse(dense)

    def pans():
        x, y = page("[view.x, view.y]")
        page.press("d", "ArrowDown")
        return page("view.x") < x and page("view.y") < y

    page.press("/", *"down", "Enter")
    assert page("pathsOf('.box.selected')") == ["down"] and pans()
    page.press("/", "u", "Escape")
    assert page("byId('search').value") == "u" and pans()
    page.press("Escape", "Escape")
    assert page("[pathsOf('.box:is(.selected, .found)'), byId('search').value]") == [[], ""]
    page.click("byId('unused')")
    assert pans()
    page.press("f", "j", "j", " ")
    assert page("[pathsOf('.box.selected'), chain().length]") == [["layer/"], 4]
    page.press("]")
    assert page("chain().length") == 6


def test_functions_have_a_trail_and_a_history(browse, functions):
    page = browse(*functions)
    page.click("box('turns')", times=2)
    assert page("cellsOf('Outputs', '#details').map(([first]) => first)") == [
        "0: z_wave",
        "1: a_squared",
    ]
    assert sorted(page("textsOf('.box.output .name')")) == ["output 0", "output 1"]
    page.click("box('z_wave')")
    page.press("+")
    place = "[textsOf('#trail > *'), pathsOf('.box.selected'), { ...view }]"
    inside = page(place)
    assert inside[0][0] == "main graph" and len(inside[0]) == 2
    page("new Promise((done) => setTimeout(done, SETTLING_MILLISECONDS))")
    page.reload()
    assert page(place) == inside
    fragment = page("location.hash")
    page.press("Backspace")
    assert page(place)[:2] == [["main graph"], ["turns"]]
    page.back()
    assert page(place) == inside
    page.back()
    assert page("textsOf('#trail > *')") == ["main graph"]
    assert browse(*functions, fragment=fragment)(place)[:2] == inside[:2]


def test_search_keeps_to_what_the_outputs_need(browse, functions):
    page = browse(functions[0], "--fetch", "y", "--optimize")
    page("showStage(0)")
    page.press("/", *"wave", "Enter", "Enter")
    assert page("[byId('count').value, pathsOf('.box.selected')]") == ["1 of 1", ["z_wave"]]
    assert page("cellsOf('Not needed for the outputs')")[0][0] == "idle_wave"
    name = page("state.body.name")
    page.back()
    assert page("state.body.name") == ""
    page.press("/", *name[-8:], "Enter")
    assert page("state.body.name") == name
    page.press("/", *"op:Less", "Enter")
    page.press("Enter", shift=True)
    assert page("byId('count').value") == "2 of 2"


def test_an_op_row_finds_only_that_op(browse, functions):
    page = browse(*functions)
    (op,) = (op for op in page("opCounts()") if op.endswith("If"))
    page.click(f"button('{op}')")
    assert page("[all('.box.selected')[0].unit.node.op, all('.shown')[0].id]") == [
        op,
        "summary-list",
    ]
    page.click("button('Less')")
    assert page("[byId('count').value, all('.shown .current').length]") == ["1 of 2", 1]


def test_a_saved_model_goes_by_its_folder_and_its_keys(browse, tensorflow_files):
    page = browse(tensorflow_files / "module")
    assert page("textsOf('h1')") == ["tensorflow/module"]
    name, key = page("[state.body.outputs[0].name, state.body.outputs[0].key]")
    page.press("/", *key, "Enter")
    assert key not in name and page("pathsOf('.box.selected')") == [name]


def test_a_narrow_window_has_the_panel_below_and_nothing_over_the_graph(browse, dense):
    page = browse(dense)
    page.send("Emulation.setDeviceMetricsOverride", width=420, height=700, **DESKTOP)
    graph, panel, fit = page(
        "['canvas', 'lists', 'fit'].map((id) => byId(id).getBoundingClientRect().toJSON())"
    )
    whole = page("document.documentElement.scrollWidth")
    page.send("Emulation.clearDeviceMetricsOverride")
    assert fit["bottom"] <= graph["top"] < graph["bottom"] <= panel["top"]
    assert min(graph["width"], panel["width"], graph["height"]) > 300 and whole == 420


def test_a_selected_scope_shows_one_of_its_boxes(browse, saved):
    with rt.Graph() as graph:
        x = ops.Sin(rt.placeholder(rt.float32, [], name="x"), name="wide/first")
        for index in range(5):
            x = ops.Sin(x, name=f"wide/a{index}")
        ops.AddN([ops.Cos(x, name=f"wide/{'n' * 30}{index}") for index in range(30)], name="y")
    page = browse(saved(graph))
    page.press("j", "j")
    assert page("[pathsOf('.box.selected'), isOnScreen(box('wide/first'))]") == [["wide/"], True]


def test_passes_say_what_a_node_was(browse, saved):
    with rt.Graph() as graph:
        value = rt.placeholder(rt.float32, [2], name="x")
        for index in range(250):
            value = ops.Sin(ops.Neg(ops.Neg(value), name=f"n{index}"), name=f"s{index}")
    page = browse(saved(graph), "--optimize")
    assert page("chain().length") == 251
    page.press("ArrowLeft", "ArrowLeft")
    assert page("chain().length") == 751
    page.press("ArrowRight", "ArrowRight")
    page.click("button('Show all 250')")
    page.click("button('s249')")
    assert page("isOnScreen(box('s249')) && byId('pass-list').scrollTop > 1000")
    assert page("cellsOf(`Changed by ${state.stage.title}`, '#details')") == [
        ["input 0", "was n249", "now s248"]
    ]
    page.click("all('#stage-title .removed')[0]")
    top = "getBoundingClientRect().top"
    assert 0 < page(f"all('.shown .removed')[0].{top} - byId('pass-list').{top}") < 60
    page.click("button('n0')")
    assert "Neg, removed by" in page("byId('details').innerText")
    page.press("f")
    marks = "canvas.querySelector('.marks .changed')"
    assert page(f"[{marks}.checkVisibility(), {marks}.getAttribute('d').split('z').length]") == [
        True,
        251,
    ]


@pytest.mark.parametrize("scheme", ["light", "dark"])
def test_text_can_be_read_on_every_fill(browse, dense, scheme):
    page = browse(dense)
    wanted = [{"name": "prefers-color-scheme", "value": scheme}]
    page.send("Emulation.setEmulatedMedia", features=wanted)
    colours = page(
        """["found", "heat0", "heat1", "heat2", "heat3", "heat4", "heat5"].map((style) => {
             box("y").setAttribute("class", `box node ${style}`);
             return all("rect, text", box("y")).map((part) => getComputedStyle(part).fill);
           })"""
    )
    page.send("Emulation.setEmulatedMedia")

    def brightness(colour):
        channels = np.array(re.findall(r"\d+", colour), float) / 255
        return ((channels + 0.055) / 1.055) ** 2.4 @ [0.2126, 0.7152, 0.0722] + 0.05

    for fill, *texts in (map(brightness, each) for each in colours):
        assert all(max(fill / text, text / fill) > 4.5 for text in texts)


def test_5000_nodes_are_drawn_only_where_they_are_seen(browse, saved):
    rng = np.random.default_rng(0)
    with rt.Graph() as graph:
        made = [rt.placeholder(rt.float32, [], name="x")]
        for index in range(5000):
            other = made[-rng.integers(1, min(len(made), 12) + 1)]
            made.append(ops.AddV2(made[-1], other, name=f"b{index // 200}/c{index // 20}/n{index}"))
    page = browse(saved(graph))
    assert page("drawn.units.length") < 100
    page.press("/", *"n4321", "Enter", "]")
    assert page("isOnScreen(box('b21/c216/n4321')) && byId('details').innerText.includes('n4320')")
    assert page("[chain().length, all('.box').length < 200, faults()]") == [5001, True, []]


def test_names_stay_text(browse, hostile, hostile_names):
    page = browse(hostile)
    assert page("chain()") == ["x", *hostile_names, "last"]
    for _ in range(len(hostile_names) + 2):
        page.press("j")
    assert "</script><script>" in page("byId('details').innerText")
    page("all('#summary-list button.row').forEach((each) => each.click())")
    page.press("/", *"<img", "Enter")
    page.reload()
    assert page("pathsOf('.box.selected')") == [hostile_names[2]]
    assert page("all('img, script').length") == 2 and "hacked" not in page("document.title")
    assert not re.search("[\x00-\x08\x1b\x9b\u202e]", page("document.body.innerText"))


def test_a_long_name_keeps_both_ends(browse, dataflow_loop):
    page = browse(dataflow_loop)
    (text,) = (each for each in page("textsOf('.box .name')") if "…" in each)
    assert text.startswith("body/a_name") and text.endswith("box_is_wide")
    assert page("columnsOf('層/x')") == 4


def test_a_profile_is_drawn_on_the_users_nodes(browse, run, saved):
    weights = np.ones((8, 8), np.float32)
    with rt.Graph() as inner:
        x = rt.placeholder(rt.float32, [4, 8], name="x")
        scaled = ops.Mul(ops.MatMul(x, weights, name="dense/product"), 2.0, name="dense/scaled")
        hidden = ops.Relu(ops.BiasAdd(scaled, weights[0], name="dense/biased"), name="active")
        _, last = rt.while_loop(
            lambda i, _: i < 3,
            lambda i, v: (i + 1, ops.Spence(v, name="active")),
            (0, hidden),
            name="turns",
        )
    with rt.Graph() as graph:
        x = rt.placeholder(rt.float32, [4, 8], name="x")
        function = rt.GraphToFunction(inner, "model", inputs=[inner.tensor("x:0")], outputs=[last])
        ops.PartitionedCall([x], [rt.float32], function, name="call")
    page = browse(saved(graph), "--profile", command=run)
    assert page("textsOf('#trail > *')") == ["main graph", "model"]
    assert page("pathsOf('.box:has(.halo)').sort()") == [
        "active",
        "dense/biased",
        "dense/product",
        "dense/scaled",
    ]
    assert page("textsOf('.time', box('active'))") == ["fused"]
    assert page("pathsOf('.box:has(.badge)')") == ["turns"]

    def seconds(path):
        return page(f"box('{path}').unit.time.seconds")

    assert seconds("dense/") == seconds("dense/product") > 0
    whole, loop = seconds("dense/") + seconds("turns"), seconds("turns")
    (row,) = page("cellsOf('In NumPy')")
    assert row[:2] == ["turns › active", "Spence ×3"]  # noqa: RUF001
    page.click(f"button('{row[0]}')")
    assert page("[textsOf('#trail > *').length, pathsOf('.box:has(.badge)')]") == [3, ["active"]]
    assert 0 < seconds("active") <= loop
    page.click("button('main graph')")
    assert seconds("call") == pytest.approx(whole)


def test_a_loop_of_scalars_has_all_its_time(browse, run, loop):
    page = browse(loop, "--feed", "x=2", command=run)
    assert page("textsOf('.box .time')[0]").endswith(" 100%")
    page.click("all('.box').find((each) => each.unit.node?.calls.length)", times=2)
    assert page("[textsOf('.time', box('squared')), all('.halo').length]") == [["scalar"], 0]
    assert re.search(r"scalar steps .*squared", run(loop, "--feed", "x=2", "--profile").out)


def test_a_jax_model_is_opened(browse, run, saved):
    graph, fed, outputs = build(program := stored(JAX_PROGRAMS)["network"])
    np.savez("in.npz", **{x.op.name: value for x, value in zip(fed, program.inputs, strict=True)})
    page = browse(saved(graph), "--fetch", outputs[0].name, "--feed", "in.npz", command=run)
    assert page("textsOf('#trail > *')") == ["main graph", "XlaCallModule_body"]
    paths = [path for step in page("steps") for path in step["paths"]]
    assert len(paths) > 10 and all(len(path) > 1 for path in paths)
    assert page("drawn.units.every((unit) => unit.result || unit.argument || unit.after.length)")
    page.press("Backspace")
    assert page("textsOf('text', box('call')).slice(0, 2)") == ["ƒ call", "XlaCallModule"]


@pytest.mark.usefixtures("cupy")
def test_a_node_keeps_its_kernel_beside_a_copy_from_the_device(browse, run, dense):
    page = browse(dense, "--device", "gpu", command=run)
    kinds = page("box('y').unit.time.steps.map((step) => step.kind).sort()")
    assert kinds == ["copy", "device"]
    assert {"layer/product", "y"} <= set(page("pathsOf('.box:has(.halo)')"))
    assert page("box('y').unit.time.heat >= box('layer/product').unit.time.heat")


def test_a_name_that_inlining_repeats_keeps_its_own_time(browse, run, saved):
    with rt.Graph() as inner:
        x = rt.placeholder(rt.float32, [2], name="x")
        function = rt.GraphToFunction(inner, "model", [x], [ops.Spence(x, name="y")])
    with rt.Graph() as graph:
        x = rt.placeholder(rt.float32, [2], name="x")
        ops.Spence(ops.PartitionedCall([x], [rt.float32], function, name="call")[0], name="call/y")
    page = browse(saved(graph), command=run)
    assert sorted(page("steps.map((step) => step.paths[0])")) == [
        [["", "call"], ["model", "y"]],
        [["", "call/y"]],
    ]


def test_a_page_implies_a_profile(run, dense):
    assert run(dense, "--profile", "trace.html").status == 0
    assert Path("trace.html").read_text().startswith("<!DOCTYPE")
    outcome = run(dense, "-o", "page.HTML")
    assert "slowest first" in outcome.out and Path("page.HTML").read_text().startswith("<!DOCTYPE")
    assert run(dense, "--profile", "-o", "out.npz").status == 0 and "y:0" in np.load("out.npz")
