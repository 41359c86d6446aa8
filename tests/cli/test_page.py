import json
import os
import re
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest

import graphrt as rt
from graphrt import ops

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser")
FLAGS = [
    "--headless",
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--window-size=1200,800",
    *(["--no-sandbox"] if os.geteuid() == 0 else []),
]


@pytest.fixture
def browse(dump, tmp_path):
    """Opens a model's page, runs `steps` in it, and gives what they put in `seen`."""
    if CHROMIUM is None:
        pytest.skip("there is no chromium on PATH")

    def browse(arguments, steps):
        page = tmp_path / "page.html"
        assert dump(*arguments, "-o", page).status == 0
        helpers = Path(__file__).with_name("browser.js").read_text()
        with page.open("a") as file:
            file.write(f"<script>{helpers}\nconst seen = {{}};\n{steps}\nreport(seen)</script>")
        profile = f"--user-data-dir={tmp_path / 'profile'}"
        command = [
            CHROMIUM,
            *FLAGS,
            profile,
            "--enable-logging=stderr",
            "--dump-dom",
            page.as_uri(),
        ]
        done = subprocess.run(command, capture_output=True, text=True, timeout=120)
        found = re.search(r"REPORT ([\d,]+) END", done.stdout)
        assert found, [line for line in done.stderr.splitlines() if "CONSOLE" in line]
        seen = json.loads(bytes(map(int, found[1].split(","))))
        assert seen.pop("errors") == []
        return seen

    return browse


def test_the_page_refers_to_nothing_outside(dump, dense):
    page = dump(dense, "--format", "html").out
    assert not re.search(r"https?:|\bsrc=|\bhref=|url\(|@import", page)


def test_folding_details_pan_zoom_and_passes(browse, dense):
    seen = browse(
        [dense, "--optimize"],
        """
        seen.optimized = pathsOf("#boxes .box");
        while (!byId("previous").disabled) byId("previous").click();
        seen.loaded = pathsOf("#boxes .box");
        seen.tops = seen.loaded.map((path) => box(path).getBoundingClientRect().top);
        click(box("layer/product"));
        seen.details = panelText();
        click(box("layer/").querySelector(".header"));
        seen.folded = pathsOf("#boxes .box");
        const before = box("x").getBoundingClientRect();
        pointer("pointerdown", canvas, 10, 10);
        pointer("pointermove", canvas, 60, 10);
        pointer("pointerup", canvas, 60, 10);
        seen.panned = Math.round(box("x").getBoundingClientRect().left - before.left);
        canvas.dispatchEvent(new WheelEvent("wheel", { deltaY: -200 }));
        seen.zoomed = box("x").getBoundingClientRect().width / before.width;
        seen.changed = [];
        while (!byId("next").disabled) {
          byId("next").click();
          seen.changed.push(...pathsOf(".box.changed"));
        }
        """,
    )
    assert seen["optimized"] == ["x", "layer/product", "layer/biased", "y"]
    assert seen["loaded"] == ["x", "layer/product", "layer/biased", "down", "up", "y"]
    assert seen["tops"] == sorted(set(seen["tops"]))
    assert "MatMul" in seen["details"] and "layer/weights" in seen["details"]
    assert seen["folded"] == ["x", "layer/", "down", "up", "y"]
    assert seen["panned"] == 50 and seen["zoomed"] > 1.2 and "y" in seen["changed"]


def test_search_goes_into_functions_on_5000_nodes(browse, saved):
    rng = np.random.default_rng(0)
    with rt.Graph() as graph:
        made = [rt.placeholder(rt.float32, [], name="x")]
        for index in range(5000):
            other = made[-rng.integers(1, min(len(made), 12) + 1)]
            made.append(ops.AddV2(made[-1], other, name=f"b{index // 200}/c{index // 20}/n{index}"))
        rt.while_loop(lambda v: v < 9.0, lambda v: [ops.Square(v, name="squared")], [made[-1]])
    seen = browse(
        [saved(graph)],
        """
        seen.atFirst = all("#boxes .box").length;
        search("n4321");
        seen.isFound = isOnScreen(box("b21/c216/n4321")) && panelText().includes("n4320");
        byId("unfold").click();
        seen.unfolded = all("#boxes .box").length;
        seen.overlaps = countOverlaps();
        search("squared");
        seen.isInBody = isOnScreen(box("squared")) && byId("bodies").selectedIndex > 0;
        """,
    )
    assert seen["atFirst"] < 100 and seen["unfolded"] == 5002 and seen["overlaps"] == 0
    assert seen["isFound"] and seen["isInBody"]


def test_names_stay_text(browse, hostile, hostile_names):
    seen = browse(
        [hostile],
        """
        seen.paths = pathsOf("#boxes .box");
        for (const each of all("#boxes .box")) click(each);
        seen.details = panelText();
        search("<img");
        seen.elements = all("img, script").length;
        seen.title = document.title;
        """,
    )
    assert seen["paths"] == ["x", *hostile_names, "last"]
    assert seen["elements"] == 3 and "hacked" not in seen["title"]
    assert "</script><script>" in seen["details"]
