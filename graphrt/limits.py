"""How large a tensor or graph may be, so that a small file cannot ask for a whole machine."""

# Annotations are not deferred here, since a NamedTuple would compile each at every start.
import contextlib
import math
import operator
import os
import sys
from collections.abc import Callable, Iterator, Sequence
from types import TracebackType
from typing import NamedTuple

from graphrt.errors import InvalidArgumentError, ResourceExhaustedError, UnimplementedError

__all__ = [
    "ImageLimits",
    "Limits",
    "PlanningLimits",
    "configure",
    "configure_images",
    "configure_planning",
    "current",
    "images",
    "planning",
]


class Limits(NamedTuple):
    """The bytes in one tensor, the nodes in one graph, and the depth of anything that nests."""

    tensor_bytes: int = 16 << 30
    nodes: int = 5_000_000
    nesting: int = 100


class PlanningLimits(NamedTuple):
    """By what factor and by how many nodes a graph may grow as its calls are expanded, and by how
    many bytes as its constants are folded."""

    growth: int = 1000
    added_nodes: int = 500_000
    folded_bytes: int = 64 << 20


class ImageLimits(NamedTuple):
    """The pixels in all frames of an image file that is decoded."""

    pixels: int = 1 << 27


MOST_AXES = 64  # of a NumPy array

# Sizes must leave room to add in an int64, and each level of nesting takes some of the C stack.
_CEILINGS = {
    **Limits(tensor_bytes=1 << 60, nodes=(1 << 31) - 1, nesting=1000)._asdict(),
    **PlanningLimits(
        growth=(1 << 31) - 1, added_nodes=(1 << 31) - 1, folded_bytes=1 << 60
    )._asdict(),
    **ImageLimits(pixels=(1 << 31) - 1)._asdict(),
}
_FRAMES_OF_A_LEVEL = 10  # of Python's stack; a level of nesting takes seven
_BYTES_OF_A_LIST_ITEM = 128  # of its slot, whether or not it holds a tensor
_SMALL_RESULT_BYTES = 1 << 28
_followers: list[Callable[[Limits], None]] = []


def current() -> Limits:
    """The limits in force."""
    return _current


def configure(
    *, tensor_bytes: int | None = None, nodes: int | None = None, nesting: int | None = None
) -> Limits:
    """Change the limits that are given, for the whole process, and return the earlier ones."""
    global _current
    changes = _changes(tensor_bytes=tensor_bytes, nodes=nodes, nesting=nesting)
    earlier, _current = _current, _current._replace(**changes)
    _raise_recursion_limit()
    for follower in _followers:
        follower(_current)
    return earlier


def planning() -> PlanningLimits:
    """The limits in force on what planning makes of a graph."""
    return _planning


def configure_planning(
    *, growth: int | None = None, added_nodes: int | None = None, folded_bytes: int | None = None
) -> PlanningLimits:
    """`configure`, for the limits on planning. Plans that have been made stay."""
    global _planning
    changes = _changes(growth=growth, added_nodes=added_nodes, folded_bytes=folded_bytes)
    earlier, _planning = _planning, _planning._replace(**changes)
    return earlier


def images() -> ImageLimits:
    """The limits in force on image files."""
    return _images


def configure_images(*, pixels: int | None = None) -> ImageLimits:
    """`configure`, for the limits on image files."""
    global _images
    earlier, _images = _images, _images._replace(**_changes(pixels=pixels))
    return earlier


def follow(follower: Callable[[Limits], None]) -> None:
    """Call `follower` now and at each change, for native code that keeps its own copy."""
    _followers.append(follower)
    follower(_current)


def exceeded(name: str, what: str) -> ResourceExhaustedError:
    """The error for a limit that was passed. `what` says by what, as a clause."""
    groups = (_current, ""), (_planning, "_planning"), (_images, "_images")
    owner, setter = next(group for group in groups if name in group[0]._fields)
    return ResourceExhaustedError(
        f"{what}, which is past the {name} limit of {getattr(owner, name):,}.",
        f"if that is meant, raise the limit with graphrt.limits.configure{setter}({name}=...) "
        f"or {_variable(name)}.",
    )


def check_tensor(shape: Sequence[int], itemsize: int) -> None:
    """Refuse a tensor that is about to be made, if it is too large. An object takes 8 bytes."""
    if len(shape) > MOST_AXES:
        raise UnimplementedError(
            f"a tensor would have {len(shape)} axes, and an array has at most {MOST_AXES}.",
            "merge some of the axes.",
        )
    size = math.prod(map(int, filter(None, shape))) * (itemsize or 8)
    if 0 in shape and size < 2**63:  # past that, not even an empty array can be made
        return
    if size > _current.tensor_bytes:
        sizes = ",".join(map(str, shape))
        raise exceeded("tensor_bytes", f"a tensor of shape [{sizes}] would take {size:,} bytes")


def check_text(size: int) -> None:
    """Refuse strings of `size` bytes in all, if that is more than a tensor may hold."""
    if size > _current.tensor_bytes:
        raise exceeded("tensor_bytes", f"the strings would take {size:,} bytes")


def check_address_space(size: int) -> None:
    """Refuse a result that is larger than the process may ever be, before work on it begins."""
    if size > _SMALL_RESULT_BYTES:
        import resource

        cap = resource.getrlimit(resource.RLIMIT_AS)[0]
        if cap != resource.RLIM_INFINITY and size > cap:
            raise ResourceExhaustedError(
                f"there is not enough memory for {size:,} bytes: RLIMIT_AS is {cap:,}.",
                "use smaller tensors, or give the process more memory.",
            )


def check_list(length: int) -> None:
    """Refuse a list of tensors that is about to be made, if its slots alone are too large."""
    size = int(length) * _BYTES_OF_A_LIST_ITEM
    if size > _current.tensor_bytes:
        raise exceeded("tensor_bytes", f"a list of {length:,} items would take {size:,} bytes")


def as_error(fault: MemoryError | RecursionError) -> ResourceExhaustedError:
    """The error for memory or stack that ran out before any limit was passed."""
    if isinstance(fault, MemoryError):
        return ResourceExhaustedError(
            "there is not enough memory.", "use smaller tensors, or give the process more memory."
        )
    return ResourceExhaustedError(
        "the nesting is too deep for what is left of Python's stack.",
        "nest less deeply, or allow more with sys.setrecursionlimit.",
    )


@contextlib.contextmanager
def reporting_exhaustion() -> Iterator[None]:
    """Raise `as_error` for what runs out in a block, or in a function that this decorates."""
    try:
        yield
    except (MemoryError, RecursionError) as fault:
        traceback: TracebackType | None = fault.__traceback__
        while traceback is not None:  # its frames hold the memory that the error needs
            with contextlib.suppress(RuntimeError):
                traceback.tb_frame.clear()
            traceback = traceback.tb_next
        raise as_error(fault) from None


def _raise_recursion_limit() -> None:
    if _current.nesting > Limits().nesting:
        needed = 1000 + _FRAMES_OF_A_LEVEL * _current.nesting
        sys.setrecursionlimit(max(needed, sys.getrecursionlimit()))


def _variable(name: str) -> str:
    return f"GRAPHRT_MAX_{name.upper()}"


def _changes(**given: object) -> dict[str, int]:
    return {name: _checked(name, value, name) for name, value in given.items() if value is not None}


def _checked(name: str, value: object, source: str) -> int:
    ceiling = _CEILINGS[name]
    try:
        number = 0 if isinstance(value, bool) else operator.index(value)  # type: ignore[arg-type]
    except TypeError:
        number = 0
    if not 1 <= number <= ceiling:
        raise InvalidArgumentError(
            f"{source} is {value!r}.", f"use a whole number from 1 to {ceiling:,}."
        )
    return number


def _from_environment(names: Sequence[str]) -> dict[str, int]:
    found = {}
    for name in names:
        if text := os.environ.get(_variable(name), "").strip():
            is_number = text.isdecimal() and len(text) < 30
            found[name] = _checked(name, int(text) if is_number else text, _variable(name))
    return found


_current = Limits(**_from_environment(Limits._fields))
_planning = PlanningLimits(**_from_environment(PlanningLimits._fields))
_images = ImageLimits(**_from_environment(ImageLimits._fields))
_raise_recursion_limit()
