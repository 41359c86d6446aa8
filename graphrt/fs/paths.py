"""Local paths and URLs, as names only: nothing here touches a store."""

from __future__ import annotations

import os
import re
from pathlib import Path, PurePosixPath

from graphrt.errors import InvalidArgumentError

SCHEME = r"[A-Za-z][A-Za-z0-9+.-]+"
_LOCAL_SCHEMES = ("file://", "local://")
_WEB_URL = r"(?s)((?:\w+::)*https?://[^/?#]*)(.*?)((?:[?#]|::).*)?"
_OTHER_URL = rf"(?s)((?:\w+::)*{SCHEME}:///?)(.*?)(::.*)?"


class Url:
    """A URL with as much of `Path`'s interface as the readers and writers use.

    Only `parts` ever changes. `head` is the scheme, with the host of a web address. `tail` is a
    query, or the "::model.zip" of "zip://saved_model.pb::model.zip".
    """

    def __init__(self, head: str, path: str, tail: str) -> None:
        self.head, self.tail = head, tail
        self.parts = tuple(part for part in path.split("/") if part not in ("", "."))
        if ".." in self.parts or "::" in path:
            raise InvalidArgumentError(
                f"the path of {str(self)!r} has '..' or '::' in it.", "write it without."
            )

    def __str__(self) -> str:
        slash = "/" if self.parts and self.is_web else ""
        return f"{self.head}{slash}{'/'.join(self.parts)}{self.tail}"

    def __repr__(self) -> str:
        return f"Url({str(self)!r})"

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Url) and str(self) == str(other)

    def __hash__(self) -> int:
        return hash(str(self))

    def __truediv__(self, name: str | PurePosixPath) -> Url:
        return Url(self.head, "/".join((*self.parts, str(name))), self.tail)

    @property
    def parent(self) -> Url:
        return Url(self.head, "/".join(self.parts[:-1]), self.tail)

    @property
    def root(self) -> Url:
        return Url(self.head, "", self.tail)

    @property
    def name(self) -> str:
        return self.parts[-1] if self.parts else ""

    @property
    def stem(self) -> str:
        return PurePosixPath(self.name).stem

    @property
    def suffix(self) -> str:
        return PurePosixPath(self.name).suffix

    @property
    def is_web(self) -> bool:
        """A web server has no folders, and calls every page a file."""
        return not self.head.endswith("/")

    @property
    def archive(self) -> Location | None:
        """The file that this one lies in, if any."""
        return as_path(self.tail[2:]) if self.tail.startswith("::") else None

    def absolute(self) -> Url:
        archive = self.archive
        return Url(self.head, "/".join(self.parts), f"::{archive.absolute()}") if archive else self

    resolve = absolute


Location = Path | Url
PathLike = str | bytes | os.PathLike[str] | Url


def as_text(path: PathLike) -> str:
    return str(path) if isinstance(path, Url) else os.fsdecode(path)


def as_path(path: PathLike) -> Location:
    text = as_text(path) if isinstance(path, str | bytes | os.PathLike | Url) else ""
    if text.startswith(_LOCAL_SCHEMES):
        text = text.partition("://")[2]
    elif "://" in text and "\0" not in text:
        url = re.fullmatch(_WEB_URL, text) or re.fullmatch(_OTHER_URL, text)
        if url:
            return Url(*url.groups(""))
    if not text or "\0" in text:
        raise InvalidArgumentError(
            f"{path!r:.80} is not a path.", "give a file's name or URL as a str or a pathlib.Path."
        )
    return Path(text)


def expanded(path: PathLike) -> Location:
    """As `as_path`, with a leading ~ for the home folder. For callers' paths, never a model's."""
    found = as_path(path)
    if isinstance(found, Path) and as_text(path).startswith("~"):
        return Path(os.path.expanduser(found))
    return found


def extended(path: Location, ending: str) -> Location:
    """`path` with `ending` added to its name."""
    return path.parent / (path.name + ending) if isinstance(path, Url) else Path(f"{path}{ending}")


def is_within(path: Location, folder: Location) -> bool:
    """Whether `path` is `folder` or lies under it. Both have been resolved."""
    if isinstance(path, Path):
        return isinstance(folder, Path) and path.is_relative_to(folder)
    if isinstance(folder, Path) or path.root != folder.root:
        return False
    depth = len(folder.parts)
    return path.parts[:depth] == folder.parts and not any(map(_may_climb, path.parts[depth:]))


def _may_climb(name: str) -> bool:
    """Whether a client or a server could read `name` as a way to the folder above."""
    from urllib.parse import unquote

    while (decoded := unquote(name)) != name:
        name = decoded
    return ".." in re.split(r"[/\\?#;]", re.sub(r"[\x00-\x20]", "", name))
