"""The self-contained HTML page: the files of this folder around a graph's data."""

from __future__ import annotations

import html
import json
import re
from importlib import resources
from typing import TYPE_CHECKING, Any

from graphrt.cli.feeding import Feeds
from graphrt.cli.history import Stage, changes
from graphrt.cli.page.modules import open_modules
from graphrt.cli.page.timing import timed_steps
from graphrt.cli.snapshots import Node, Snapshot, count_nodes, take_snapshot
from graphrt.cli.subject import Port, Subject
from graphrt.cli.summary import Facts, Section, model_facts, summary_sections
from graphrt.cli.transforming import Result
from graphrt.errors import printable

if TYPE_CHECKING:
    from graphrt.runtime.plan.plans import Plan, Profile

_SCRIPTS = (
    "text", "graphs", "timing", "scopes", "placing", "layers", "layout", "strokes", "drawing",
    "view", "gestures", "search", "rows", "lists", "details", "passes", "profile", "navigation",
    "places", "controls",
)  # fmt: skip


def render_page(subject: Subject, result: Result, planned: Facts) -> str:
    stages = [Stage("", take_snapshot(result.graph, [port.tensor for port in result.outputs]))]
    if result.stages:
        loaded = take_snapshot(subject.graph, [port.tensor for port in subject.outputs])
        final = stages[0]._replace(title="with the tables' entries")  # which freezing adds last
        stages = [Stage("as loaded", loaded), *result.stages]
        stages += [final] * (count_nodes(final.snapshot) != count_nodes(stages[-1].snapshot))
    return _html(subject, _model_data(subject, result, planned) | _stage_data(stages))


def render_profile(
    subject: Subject, plan: Plan, profile: Profile, feeds: Feeds, threads: int
) -> str:
    """The graph as it was loaded, with the times of its plan. The graph is not to run again."""
    subject.cut_at(list(feeds))
    data = _model_data(subject, Result(subject.graph, subject.inputs, subject.outputs), {})
    snapshot = open_modules(subject.graph, [port.tensor for port in subject.outputs])
    data["profile"] = {
        "steps": timed_steps(subject.graph, plan, profile),
        "feeds": [(port.name, list(value.shape)) for port, value in feeds.items()],
        "threads": threads,
    }
    return _html(subject, data | _stage_data([Stage("", snapshot)]))


def _html(subject: Subject, data: dict[str, Any]) -> str:
    path = subject.model.path.absolute()
    if subject.model.format == "SavedModel":  # whose files all have the same name
        path = path.parent
    parts = {
        "title": html.escape(printable(f"{path.parent.name}/{path.name}")),
        "style": _read("page.css"),
        "script": "\n".join(_read(f"{name}.js") for name in _SCRIPTS),
        # With no "<" in it, the data can neither end its element nor open a comment.
        "data": json.dumps(data, separators=(",", ":")).replace("<", "\\u003c"),
    }
    return re.sub(r"\{\{(\w+)\}\}", lambda match: parts[match[1]], _read("page.html"))


def _read(name: str) -> str:
    return resources.files(__name__).joinpath(name).read_text(encoding="utf-8")


def _model_data(subject: Subject, result: Result, planned: Facts) -> dict[str, Any]:
    sections = summary_sections(model_facts(subject, result, planned), subject.are_outputs_guessed)
    return {
        "summary": list(map(_section_data, sections)),
        "inputs": list(map(_port_data, result.inputs)),
        "outputs": list(map(_port_data, result.outputs)),
        "targets": [op.name for op in subject.targets],
        "areOutputsGuessed": subject.are_outputs_guessed,
    }


def _section_data(section: Section) -> dict[str, Any]:
    rows = [row._asdict() for row in section.rows]
    return {"title": section.title, "remark": section.remark, "rows": rows}


def _port_data(port: Port) -> dict[str, Any]:
    key = port.name.removesuffix(":0")
    return {"name": port.tensor.op.name, "index": port.tensor.index, "key": key}


def _stage_data(stages: list[Stage]) -> dict[str, Any]:
    """Stages refer to nodes by number, since most nodes are the same in all of them."""
    numbers: dict[Node, int] = {}
    described = []
    for index, stage in enumerate(stages):
        bodies = [
            {
                "name": name,
                "nodes": [numbers.setdefault(node, len(numbers)) for node in body.nodes.values()],
                "inputs": body.inputs,
                "outputs": body.outputs,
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
    nodes = [node._replace(weights=()) for node in numbers]  # which differ from run to run
    return {"fields": Node._fields, "nodes": nodes, "stages": described}


def _changes(before: Snapshot, after: Snapshot) -> list[tuple[str, str, str]]:
    by_body = changes(before, after)
    return [(body, change.name, change.kind) for body, found in by_body.items() for change in found]
