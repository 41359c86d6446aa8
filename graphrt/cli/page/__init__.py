"""The self-contained HTML page: the files of this folder around a graph's data."""

from __future__ import annotations

import html
import json
import re
from importlib import resources
from typing import Any

from graphrt.cli.history import Stage, changes
from graphrt.cli.snapshots import Node, Snapshot, take_snapshot
from graphrt.cli.subject import Subject
from graphrt.cli.transforming import Result
from graphrt.errors import printable

_SCRIPTS = ("layers.js", "scopes.js", "drawing.js", "panel.js", "main.js")


def render_page(subject: Subject, result: Result) -> str:
    if result.stages:
        loaded = take_snapshot(subject.graph, [port.tensor for port in subject.outputs])
        stages = [Stage("as loaded", loaded), *result.stages]
    else:
        stages = [Stage("", take_snapshot(result.graph, [port.tensor for port in result.outputs]))]
    path = subject.model.path.absolute()
    title = f"{path.parent.name}/{path.name}"
    data = {"format": subject.model.format, **_stage_data(stages)}
    parts = {
        "title": html.escape(printable(title)),
        "style": _read("page.css"),
        "script": "\n".join(map(_read, _SCRIPTS)),
        # With no "<" in it, the data can neither end its element nor open a comment.
        "data": json.dumps(data, separators=(",", ":")).replace("<", "\\u003c"),
    }
    return re.sub(r"\{\{(\w+)\}\}", lambda match: parts[match[1]], _read("page.html"))


def _read(name: str) -> str:
    return resources.files(__name__).joinpath(name).read_text(encoding="utf-8")


def _stage_data(stages: list[Stage]) -> dict[str, Any]:
    """Stages refer to nodes by number, since most nodes are the same in all of them."""
    numbers: dict[Node, int] = {}
    described = []
    for index, stage in enumerate(stages):
        bodies = [
            {
                "name": name,
                "nodes": [numbers.setdefault(node, len(numbers)) for node in body.nodes.values()],
                "outputs": [output for output, _ in body.outputs],
            }
            for name, body in stage.snapshot.items()
        ]
        found = _changes(stages[index - 1].snapshot, stage.snapshot) if index else []
        described.append(
            {
                "title": stage.title,
                "rules": [*stage.rules.items()],
                "bodies": bodies,
                "changes": found,
            }
        )
    return {"fields": Node._fields, "nodes": list(numbers), "stages": described}


def _changes(before: Snapshot, after: Snapshot) -> list[tuple[str, str, str]]:
    by_body = changes(before, after)
    return [(body, change.name, change.kind) for body, found in by_body.items() for change in found]
