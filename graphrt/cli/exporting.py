"""Writes the SavedModel that `graph-dump` is asked for."""

from __future__ import annotations

import argparse
import sys
from typing import TYPE_CHECKING, Any

from graphrt.cli.compiling import chosen_signatures
from graphrt.cli.feeding import Feeds
from graphrt.cli.subject import Subject
from graphrt.cli.terminal import Line, note, section, table, write_lines
from graphrt.cli.transforming import noting_doubts, values_to_verify
from graphrt.errors import InvalidArgumentError
from graphrt.formats.saved_model.writer import write_saved_model
from graphrt.fs import files
from graphrt.optimizers import Report
from graphrt.runtime.exporting import describe_model, what_is_lost

if TYPE_CHECKING:
    from graphrt.optimizers import Pipeline


def export_subject(
    subject: Subject, given: Feeds, pipeline: Pipeline | None, args: argparse.Namespace
) -> None:
    model, folder = subject.model, files.expanded(args.output)
    if files.is_folder(folder) and files.is_same(folder, model.path.parent):
        raise InvalidArgumentError(
            f"{args.output!r} holds the model itself.", "write to another folder."
        )
    is_whole = model.format == "SavedModel" and not (args.fetch or args.signature or subject.cuts)
    signatures = None if is_whole else chosen_signatures(subject, args)
    report = Report()
    options: dict[str, Any] | None = None
    if pipeline is not None:
        verify = args.verify and values_to_verify(subject, given)
        options = {"passes": pipeline, "observers": [report], "limit": args.limit, "verify": verify}
    with noting_doubts() as doubts:
        contents = describe_model(model, subject.open_session(), signatures, options)
    write_saved_model(contents, folder)
    if message := what_is_lost(model, contents, is_optimized=pipeline is not None):
        note(message)
    rows = (
        [name, f"({', '.join(signature.inputs)}) -> {', '.join(signature.outputs)}"]
        for name, signature in contents.signatures.items()
    )
    lines = list(section("Signatures", table(rows)))
    if pipeline is not None:
        passes: list[Line] = [[line] for line in str(report).split("\n")]
        lines += section(
            "Passes", passes, "each verified to keep the answer" * (args.verify and not doubts)
        )
    lines += [], [f"Wrote {args.output}"]
    write_lines(lines[1:], sys.stdout)
