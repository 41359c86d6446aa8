"""Chooses the signatures that `graph-dump` compiles, and writes the file."""

from __future__ import annotations

import argparse
import contextlib
import sys
from collections import Counter
from typing import TYPE_CHECKING

from graphrt.cli import command
from graphrt.cli.subject import DEFAULT_SIGNATURE, Port, Subject
from graphrt.cli.terminal import Line, note, section, table, write_lines
from graphrt.errors import InvalidArgumentError, NotFoundError, suggest
from graphrt.formats.saved_model.meta_graphs import SignatureDef, TensorInfo
from graphrt.formats.saved_model.objects import SavedFunction
from graphrt.formats.saved_model.traces import traces_of
from graphrt.fs import files
from graphrt.ir.subgraph import all_operations, extract
from graphrt.runtime.compiling import write_compiled
from graphrt.runtime.plan.support import check_runnable, unsupported

if TYPE_CHECKING:
    from graphrt.optimizers import Pipeline


def compile_subject(subject: Subject, pipeline: Pipeline | None, args: argparse.Namespace) -> None:
    functions, traces = _functions(subject, args.function)
    signatures = _runnable(subject, chosen_signatures(subject, args) | traces)
    options = {"passes": pipeline, "limit": args.limit, "verify": args.verify}
    session = subject.open_session()
    with (
        command.output_file(args.output, subject.model.path)
        if args.output
        else contextlib.nullcontext(sys.stdout.buffer)
    ) as file:
        reasons = write_compiled(file, session, signatures, functions, **options)
    if args.output:
        rows = (
            [
                name,
                f"({', '.join(signature.inputs)}) -> {', '.join(signature.outputs)}",
                f"planned when called: {reasons[name]}" if name in reasons else "with its plan",
            ]
            for name, signature in signatures.items()
        )
        written: Line = [f"Wrote {args.output}"]
        write_lines([*section("Signatures", table(rows)), [], written][1:], sys.stdout)


def chosen_signatures(subject: Subject, args: argparse.Namespace) -> dict[str, SignatureDef]:
    if subject.signature_name and not (args.fetch or subject.cuts):
        chosen = {subject.signature_name: subject.signature}
        return chosen if args.signature else subject.model.signatures
    if len(subject.fetches) > len(subject.outputs):
        raise InvalidArgumentError(
            f"{subject.targets[0].name!r} has no value, so it cannot be a signature's output.",
            "fetch a tensor that waits for it.",
        )
    inputs = _by_key(subject.used_inputs())
    defaults = {key: value for key, value in subject.signature.defaults.items() if key in inputs}
    signature = SignatureDef(inputs, _by_key(subject.outputs), defaults, "")
    return {subject.signature_name or DEFAULT_SIGNATURE: signature}


def _functions(
    subject: Subject, names: list[str]
) -> tuple[dict[str, SavedFunction], dict[str, SignatureDef]]:
    """Those of these names, and a signature for each of their traces."""
    objects, functions, signatures = subject.model.objects, {}, dict[str, SignatureDef]()
    saved = objects.functions() if objects and names else {}
    for name in names:
        if objects is None or name not in saved:
            raise NotFoundError(
                f"the model has no function {name!r}; it has {files.listing(list(saved))}.",
                suggest(name, saved, "give a TF2 SavedModel, and one of its functions."),
            )
        keyed = {f"{name}/{i}": trace for i, trace in enumerate(traces_of(saved[name])[1])}
        signatures |= {key: trace.add_signature(objects) for key, trace in keyed.items()}
        messages = {key: saved[name].traces[trace.name] for key, trace in keyed.items()}
        functions[name] = saved[name]._replace(traces=messages)
    return functions, signatures


def _runnable(subject: Subject, signatures: dict[str, SignatureDef]) -> dict[str, SignatureDef]:
    """Those that need no op which graphrt lacks. There must be one."""
    needed = {}
    for name, (inputs, outputs, *_) in signatures.items():
        fetches, feeds = ([t for t, _ in ports.values()] for ports in (outputs, inputs))
        needed[name] = all_operations(extract(subject.graph, fetches, feeds).graph)
    lacking = {name: found for name, ops in needed.items() if (found := unsupported(ops))}
    for name, found in lacking.items():
        if len(lacking) == len(signatures):
            check_runnable(needed[name])
        note(f"{name!r} is left out, since graphrt lacks {files.listing(list(found))}.")
    return {name: signature for name, signature in signatures.items() if name not in lacking}


def _by_key(ports: list[Port]) -> dict[str, TensorInfo]:
    """A tensor that has no key goes by its node's name, unless that would not tell it apart."""
    counts = Counter(tensor.op for tensor in {port.tensor for port in ports})
    return {
        tensor.op.name
        if name == tensor.name and (counts[tensor.op] == 1 or not tensor.index)
        else name: TensorInfo(tensor, shape)
        for name, tensor, shape in ports
    }
