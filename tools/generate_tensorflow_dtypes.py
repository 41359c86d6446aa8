"""Writes graphrt/formats/saved_model/tensorflow_ops.py from the TensorFlow that is installed."""

from __future__ import annotations

import itertools
import textwrap
from collections import defaultdict
from pathlib import Path

import numpy as np

from graphrt.ir import dtypes, registry
from graphrt.ir.opdef import OpDef

TARGET = Path(__file__).parent.parent / "graphrt/formats/saved_model/tensorflow_ops.py"
DTYPES = [dtypes.from_number(number) for number in range(1, dtypes.float8_e4m3fn.number + 1)]
EVERY = sum(1 << dtype.number for dtype in DTYPES)
REPLACED_BY_A_PASS = {"AccumulateNV2": "AddN"}

Masks = dict[str, int]  # for each type attribute, a bit for each dtype


def mask(numbers: list[int]) -> int:
    return sum(1 << number for number in set(numbers)) & EVERY if numbers else EVERY


def merged(choices: list[Masks]) -> list[Masks]:
    """Those that differ in one attribute alone become one."""
    for name in choices[0] if choices else ():
        groups: dict[tuple[int, ...], Masks] = {}
        for choice in choices:
            others = tuple(bits for other, bits in choice.items() if other != name)
            groups.setdefault(others, dict(choice))[name] |= choice[name]
        choices = list(groups.values())
    return choices


def casts() -> list[Masks]:
    """One kernel is registered for all pairs, and refuses some as it runs."""
    import tensorflow as tf

    found = []
    plain = [dtype for dtype in DTYPES if dtype.itemsize]
    for source, target in itertools.product(DTYPES, DTYPES):
        try:
            if source is not target:
                ones = tf.ones([2], tf.as_dtype(source.number)) if source.kind == "q" else None
                value = tf.constant(np.ones(2, source.numpy)) if ones is None else ones
                assert source in plain
                tf.raw_ops.Cast(x=value, DstT=tf.as_dtype(target.number))
        except (tf.errors.OpError, AssertionError, TypeError, ValueError):
            continue
        found.append({"DstT": 1 << target.number, "SrcT": 1 << source.number})
    return found


def choices_for(ours: OpDef, theirs: object, kernels: list[object]) -> list[Masks] | None:
    """None if TensorFlow takes all that we do."""
    allowed = {
        attr.name: mask(attr.allowed_values.list.type)
        for attr in theirs.attr
        if attr.type in ("type", "list(type)")
    }
    own = {name: mask([d.number for d in ours.attrs[name].allowed_values]) for name in allowed}
    choices = casts() if ours.name == "Cast" else []
    for kernel in () if choices else kernels:
        choices.append(choice := dict(sorted(allowed.items())))
        for constraint in kernel.constraint:
            if constraint.name in choice:
                choice[constraint.name] &= mask(constraint.allowed_values.list.type)
    choices = merged([{n: bits & own[n] for n, bits in choice.items()} for choice in choices])
    choices = [{n: bits for n, bits in c.items() if bits != own[n]} for c in choices]
    choices = [choice for choice in choices if all(choice.values())]
    return None if {} in choices else choices


def entry(key: str, names: list[str]) -> str:
    lines = textwrap.wrap(" ".join(names), 88)
    keys = textwrap.wrap(key, 88, drop_whitespace=False) or [""]
    pieces = [*(f'"{piece}"' for piece in keys), *(f'"{line} "' for line in lines)]
    pieces[len(keys) - 1] += ":"
    joined = f'    {" ".join(pieces)[:-2]}",'
    return joined if len(joined) <= 100 else "\n".join(f"    {p}" for p in pieces)[:-2] + '",'


def main() -> None:
    import tensorflow as tf
    from tensorflow.python.framework import kernels, op_def_registry

    from graphrt.formats.graphdef.attributes import AttrDecoder
    from graphrt.formats.graphdef.messages import BINARY

    on_cpu = defaultdict(list)
    for kernel in kernels.get_all_registered_kernels().kernel:
        if kernel.device_type in ("CPU", "DEFAULT") and not kernel.label:
            on_cpu[kernel.op].append(kernel)
    groups, lacking, retired, other_defaults = defaultdict(list), {}, {}, {}
    for name in registry.op_types():
        ours, theirs = registry.op_def(name), op_def_registry.get(name)
        if theirs is None:
            groups[""].append(name)
            continue
        choices = choices_for(ours, theirs, on_cpu[REPLACED_BY_A_PASS.get(name, name)])
        if choices is not None:
            spelt = (" ".join(f"{n}={bits:x}" for n, bits in c.items()) for c in choices)
            groups[", ".join(sorted(spelt))].append(name)
        if extra := sorted(ours.attrs.keys() - {attr.name for attr in theirs.attr}):
            lacking[name] = " ".join(extra)
        if theirs.HasField("deprecation"):
            retired[name] = theirs.deprecation.version
        for attr in theirs.attr:
            if (default := ours.attrs[attr.name].default) is not None:
                listed = BINARY.Attr(key=attr.name)
                listed.value.MergeFromString(attr.default_value.SerializeToString())
                value = AttrDecoder().decode([listed.SerializeToString()])[attr.name]
                if not attr.HasField("default_value") or repr(value) != repr(default):
                    other_defaults[name, attr.name] = value, default
    assert not other_defaults, f"a save leaves out defaults, but these differ: {other_defaults}"
    TARGET.write_text(
        f'''"""Where TensorFlow {tf.__version__} on a CPU takes less than graphrt does.

Written by tools/generate_tensorflow_dtypes.py.
"""

# Ops by what their kernels take, which for some is nothing. Commas part the kernels, and each
# type attribute has a bit for the number of each dtype.
# fmt: off
KERNELS = {{
{chr(10).join(entry(key, names) for key, names in sorted(groups.items()))}
}}
# fmt: on

LACKING_ATTRS = {lacking!r}
RETIRED = """
{textwrap.fill(" ".join(retired), 100)}
"""
'''.replace("'", '"')
    )


if __name__ == "__main__":
    main()
