"""Follows docs/writing-passes.md: writes its files, runs its commands and checks their output."""

import os
import re
import shlex
import subprocess
import sys
import tomllib
from pathlib import Path

import graphrt as rt
from graphrt import ops
from graphrt.optimizers import check_pass, pat, rule

ROOT = Path(__file__).parents[2]
PROGRAMS = {
    "python": [sys.executable],
    "graph-dump": [sys.executable, "-c", "from graphrt.cli.dump import main; exit(main())"],
}


def install(folder):
    """Leave what pip would, which needs no network."""
    project = tomllib.loads((folder / "pyproject.toml").read_text())["project"]
    record = folder / f"{project['name'].replace('-', '_')}-{project['version']}.dist-info"
    record.mkdir()
    (record / "METADATA").write_text(f"Name: {project['name']}\nVersion: {project['version']}\n")
    ((group, entries),) = project["entry-points"].items()
    lines = [f"[{group}]", *(f"{name} = {target}" for name, target in entries.items())]
    (record / "entry_points.txt").write_text("\n".join(lines))


def run(command, folder):
    program, *arguments = shlex.split(command)
    if program == "pip":
        install(folder)
        return ""
    paths = os.pathsep.join([str(folder), str(Path(rt.__file__).parents[1])])
    done = subprocess.run(
        [*PROGRAMS[program], *arguments],
        cwd=folder,
        env={**os.environ, "PYTHONPATH": paths, "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"},
        capture_output=True,
        text=True,
        check=False,
    )
    assert done.returncode == 0, f"{command}\n{done.stdout}{done.stderr}"
    return done.stdout + done.stderr


def test_the_guide_works_from_start_to_end(tmp_path):
    page, output = (ROOT / "docs" / "writing-passes.md").read_text(), ""
    for language, block in re.findall(r"^```(\w+)\n(.*?)^```", page, re.M | re.S):
        if language == "sh":
            output = "".join(run(command, tmp_path) for command in block.splitlines())
        elif language == "text":
            for line in block.splitlines():
                assert line.removesuffix(" ...") in output
        else:
            with (tmp_path / block.splitlines()[0].removeprefix("# ")).open("a") as file:
                file.write(block)
    assert "Neg" not in [op.type for op in rt.load_graph(tmp_path / "smaller.pb")]


def test_a_rule_may_be_defined_in_code_of_no_module():
    names = {"pat": pat, "rule": rule}
    exec("cancel = rule(pat.Neg(pat.Neg(pat.any('x'))))(lambda x: x)", names)
    with rt.Graph() as graph:
        y = ops.Neg(ops.Neg(rt.placeholder(rt.float32, [2])))
    assert "Neg" not in [op.type for op in check_pass(names["cancel"], graph, y)]
