"""Does what a page of the manual says, in the current folder: `python tests/follow_page.py PAGE`.

| On the page | What happens |
| --- | --- |
| A `python` block | It runs. All of a page share one namespace. |
| A block that starts with a file's name, as in `# name.py` | It is added to that file. |
| An `sh` block | Its commands run if `command_for` knows them. |
| A `text` block right after code that prints | Each line must be in the output; ` ...` ends one. |
| `<!-- test: CODE -->` | Hidden Python, for what the page takes for granted. |
| `<!-- not run: REASON -->` before a block | It is only compiled. |

The folder starts with the files of `stock`.
"""

import contextlib
import io
import os
import re
import shlex
import subprocess
import sys
import tomllib
from pathlib import Path

import numpy as np

import graphrt as rt
from graphrt import ops
from graphrt.formats.graphdef.messages import BINARY

ROOT = Path(__file__).parents[1]
PART = re.compile(
    r"^<!-- test:\s(?P<hidden>.*?)-->"
    r"|^(?P<skipped><!-- not run: [^\n]+ -->\n+)?```(?P<language>\w+)\n(?P<code>.*?)^```\n",
    re.MULTILINE | re.DOTALL,
)
A_PASS = """from graphrt.optimizers import pat, rule

cancel_negations = rule(pat.Neg(pat.Neg(pat.any("x"))), name="cancel_negations")(lambda x: x)
"""


def stock():
    """One model, from `x` (float32[?, 3]) to `y`, in every format; an input; and a pass."""

    def dense(weights):
        with rt.Graph() as graph:
            x = rt.placeholder(rt.float32, [None, 3], name="x")
            kernel = weights(np.eye(3, 2, dtype=np.float32), name="dense/kernel")
            ops.Relu(ops.Neg(ops.Neg(x @ kernel)), name="y")
        return graph, kernel

    graph, kernel = dense(rt.Variable)
    session = rt.Session(graph)
    session.run(kernel.initializer)
    rt.save_graph(graph, "model.pb")
    meta = BINARY.MetaGraph(graph_def=Path("model.pb").read_bytes())
    meta.meta_info_def.tags.append("serve")
    meta.signature_def["serving_default"].inputs["x"].name = "x:0"
    meta.signature_def["serving_default"].outputs["y"].name = "y:0"
    session.save("run/model-1000")
    Path("run/model-1000.meta").write_bytes(meta.SerializeToString())
    for folder in ("export", "saved_model", "path/to/saved_model"):
        session.save(f"{folder}/variables/variables")
        saved = BINARY.SavedModel(
            saved_model_schema_version=1, meta_graphs=[meta]
        ).SerializeToString()
        Path(folder, "saved_model.pb").write_bytes(saved)
    for name in ("model.pb", "path/to/model.pb"):
        rt.save_graph(dense(rt.constant)[0], name)
    np.save("x.npy", np.ones((2, 3), np.float32))
    Path("my_pass.py").write_text(A_PASS)
    Path("examples").symlink_to(ROOT / "examples")


def command_for(line):
    """`line` for a shell, or None if it needs another host or a script that is not here."""
    words = [word for word in shlex.split(line, comments=True) if not re.match("[A-Z_]+=", word)]
    program, *arguments = words or [""]
    python = shlex.quote(sys.executable)
    if "://" in line.partition(" #")[0]:
        return None
    if program in ("graph-dump", "graph-run"):
        return line.replace(program, f"{python} -m graphrt.cli.{program[6:]}", 1)
    modules = [word.replace(".", "/") + ".py" for word in arguments]
    scripts = [name for name in (*arguments, *modules) if name.endswith(".py")]
    if program == "cc" or (program == "python" and any(map(os.path.isfile, scripts))):
        return re.sub(r"\bpython\b", lambda _: python, line)
    return None


def install():
    """Leave what `pip install .` would, which needs no network."""
    project = tomllib.loads(Path("pyproject.toml").read_text())["project"]
    record = Path(f"{project['name'].replace('-', '_')}-{project['version']}.dist-info")
    record.mkdir()
    (record / "METADATA").write_text(f"Name: {project['name']}\nVersion: {project['version']}\n")
    ((group, entries),) = project["entry-points"].items()
    lines = [f"[{group}]", *(f"{name} = {target}" for name, target in entries.items())]
    (record / "entry_points.txt").write_text("\n".join(lines))


def run_shell(block):
    paths = os.pathsep.join([os.getcwd(), str(Path(rt.__file__).parents[1])])
    environment = os.environ | {"PYTHONPATH": paths, "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
    output = ""
    for line in block.replace("\\\n", " ").splitlines():
        if line == "pip install ." and Path("pyproject.toml").exists():
            install()
        elif command := command_for(line):
            done = subprocess.run(
                command, shell=True, env=environment, capture_output=True, text=True
            )
            assert done.returncode == 0, f"{line}\n{done.stdout}{done.stderr}"
            output += done.stdout + done.stderr
    return output


def follow(page):
    text, names = page.read_text(), {"__name__": "__main__"}
    output, end_of_code = "", None
    for part in PART.finditer(text):
        group = "code" if part["language"] else "hidden"
        code, language = part[group], part["language"] or "python"
        if language == "python":
            lines_before = text.count("\n", 0, part.start(group))
            program = compile("\n" * lines_before + code, page, "exec")
        if part["skipped"]:
            continue
        if file := re.match(r"# ([\w/]+\.(py[ix]?|toml))\n", code):
            with open(file[1], "a") as stream:
                stream.write(code)
        elif language == "python":
            with contextlib.redirect_stdout(io.StringIO()) as printed:
                exec(program, names)
            output, end_of_code = printed.getvalue(), part.end()
        elif language == "sh":
            output, end_of_code = run_shell(code), part.end()
        elif language == "text" and end_of_code == part.start() - 1 and output:
            for line in code.splitlines():
                assert line.removesuffix(" ...") in output, f"{line!r} is not in:\n{output}"


if __name__ == "__main__":
    stock()
    follow(Path(sys.argv[1]))
