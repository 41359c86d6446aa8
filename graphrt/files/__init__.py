"""Every access to local and remote files, with failures as graphrt errors.

`graphrt.fs` is the public face of this. Only a URL imports fsspec.
"""

# ruff: noqa: F401 (these are for the rest of graphrt)
from graphrt.files.access import (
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
from graphrt.files.drafts import clear_leftovers
from graphrt.files.locks import locking
from graphrt.files.paths import (
    Location,
    PathLike,
    Url,
    as_path,
    as_text,
    expanded,
    extended,
    is_within,
)
from graphrt.files.writing import (
    creating,
    discard,
    duplicate,
    make_folder,
    preparing,
    replacing,
)
