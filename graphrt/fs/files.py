"""What the rest of graphrt uses to reach local and remote files, with failures as its own errors.

Only a URL imports fsspec.
"""

# ruff: noqa: F401 (these are for the rest of graphrt)
import typing as _typing

from graphrt import deferring as _deferring
from graphrt.fs.access import (
    FileParts,
    OpenFile,
    is_file,
    is_folder,
    is_same,
    listing,
    names_in,
    read_bytes,
    refuse_other_kind,
    what_is_in,
)
from graphrt.fs.paths import (
    Location,
    PathLike,
    Url,
    as_path,
    as_text,
    expanded,
    extended,
    is_within,
)

if _typing.TYPE_CHECKING:
    from graphrt.fs.drafts import clear_leftovers
    from graphrt.fs.locks import locking
    from graphrt.fs.writing import (
        creating,
        discard,
        duplicate,
        make_folder,
        preparing,
        replacing,
    )
else:
    __getattr__, __dir__ = _deferring.attributes(
        globals(),
        {
            "graphrt.fs.drafts": "clear_leftovers",
            "graphrt.fs.locks": "locking",
            "graphrt.fs.writing": "creating discard duplicate make_folder preparing replacing",
        },
    )
