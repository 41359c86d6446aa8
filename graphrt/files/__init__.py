"""Every access to local and remote files, with failures as graphrt errors.

`graphrt.fs` is the public face of this. Only a URL imports fsspec.
"""

from graphrt.files.access import (
    OpenFile,
    is_file,
    is_folder,
    is_same,
    listing,
    names_in,
    read_bytes,
    what_is_in,
)
from graphrt.files.paths import Location, PathLike, Url, as_path, as_text, extended, is_within
from graphrt.files.writing import (
    creating,
    discard,
    duplicate,
    make_folder,
    prepare_folder,
    replacing,
    scratch_name,
    swapping_in,
)

__all__ = [
    "Location",
    "OpenFile",
    "PathLike",
    "Url",
    "as_path",
    "as_text",
    "creating",
    "discard",
    "duplicate",
    "extended",
    "is_file",
    "is_folder",
    "is_same",
    "is_within",
    "listing",
    "make_folder",
    "names_in",
    "prepare_folder",
    "read_bytes",
    "replacing",
    "scratch_name",
    "swapping_in",
    "what_is_in",
]
