"""Holds the public names and signatures to public_api.txt."""

import inspect
import re

import pytest

import graphrt as rt
from tools import public_api
from tools.public_api import PACKAGE, PROMISE, broken


@pytest.fixture(scope="module")
def found():
    return public_api.current()


def test_every_promise_is_kept(found):
    promised = public_api.listed()
    assert len(promised) > 1000
    faults = broken(promised, found)
    assert not faults, "\n  ".join([f"{PROMISE}:", *faults])


def test_nothing_becomes_public_by_accident(found):
    promised = public_api.listed()
    new = [name + text for name, text in found.items() if promised.get(name) != text]
    advice = "these are exported or documented, so promise them with `python -m tools.public_api`:"
    assert not new, "\n  ".join([advice, *new])


@pytest.mark.parametrize(
    ("new", "is_kept"),
    [
        ("(a, b=1, *, c=2) -> y", True),
        ("(a=0, b=1, d=3, *, e=4, c=2, **more) -> y", True),
        ("(a, b=1) -> y", False),
        ("(x, b=1, *, c=2) -> y", False),
        ("(a, b, *, c=2) -> y", False),
        ("(a, b=5, *, c=2) -> y", False),
        ("(a, d=3, b=1, *, c=2) -> y", False),
        ("(a, *, b=1, c=2) -> y", False),
        ("(a, /, b=1, *, c=2) -> y", False),
        ("(a, b=1, *, c=2, e) -> y", False),
        ("(a, b=1, *, c=2) -> y, z", False),
        ("", False),
        (None, False),
    ],
)
def test_what_counts_as_keeping_a_promise(new, is_kept):
    found = {} if new is None else {"f": new}
    assert (broken({"f": "(a, b=1, *, c=2) -> y"}, found) == []) is is_kept


def test_a_member_is_promised_only_if_it_is_listed_or_shown():
    page = "Call `Session.run`.\n\n| `rt.Graph` | Meaning |\n| --- | --- |\n| `a`, `b(x)` | `c` |\n"
    assert public_api.shown_members(page) == {("Session", "run"), ("Graph", "a"), ("Graph", "b")}
    assert set(public_api.members(rt.Graph)) & {"add", "all_or_nothing"} == {"add"}


def test_only_public_modules_export_names():
    exporting = {path for path in PACKAGE.rglob("*.py") if "\n__all__" in path.read_text()}
    modules = public_api.public_modules().values()
    assert set(map(str, exporting)) == {module.__file__ for module in modules}


def test_every_class_that_a_public_call_returns_is_listed():
    source = "\n".join(path.read_text() for path in PACKAGE.rglob("*.py"))
    classes = public_api.public_classes()
    ours = set(re.findall(r"^class (\w+)", source, re.MULTILINE)) - set(dir(rt.ops))
    unlisted = ours - {cls.__name__ for cls in classes} - public_api.OPAQUE
    calls = [getattr(m, name) for m in public_api.public_modules().values() for name in m.__all__]
    calls += [getattr(v, "fget", v) for cls in classes for v in public_api.members(cls).values()]
    for call in filter(inspect.isfunction, calls):
        returned = re.findall(r"\w+", str(call.__annotations__.get("return")))
        assert not unlisted.intersection(returned), f"add what {call} returns to HANDED_OUT"
