"""Files and directories on the local disk or at any fsspec URL; the clock; threads."""

import typing as _typing

from graphrt import deferring as _deferring

if _typing.TYPE_CHECKING:
    from graphrt.fs.environment import now_micros, now_nanos, now_seconds, start_thread
    from graphrt.fs.handles import new_appendable_file, new_random_access_file, new_writable_file
    from graphrt.fs.operations import (
        copy,
        create_dir,
        delete_dir,
        delete_file,
        delete_recursively,
        exists,
        is_directory,
        list_dir,
        recursively_create_dir,
        rename,
        stat,
    )
    from graphrt.fs.patterns import glob
    from graphrt.fs.settings import configure_cache, register_filesystem, registered_schemes
else:
    __getattr__, __dir__ = _deferring.attributes(
        globals(),
        {
            "graphrt.fs.environment": "now_micros now_nanos now_seconds start_thread",
            "graphrt.fs.handles": "new_appendable_file new_random_access_file new_writable_file",
            "graphrt.fs.operations": (
                "copy create_dir delete_dir delete_file delete_recursively exists is_directory "
                "list_dir recursively_create_dir rename stat "
            ),
            "graphrt.fs.patterns": "glob",
            "graphrt.fs.settings": "configure_cache register_filesystem registered_schemes",
        },
    )

__all__ = [
    "configure_cache",
    "copy",
    "create_dir",
    "delete_dir",
    "delete_file",
    "delete_recursively",
    "exists",
    "glob",
    "is_directory",
    "list_dir",
    "new_appendable_file",
    "new_random_access_file",
    "new_writable_file",
    "now_micros",
    "now_nanos",
    "now_seconds",
    "recursively_create_dir",
    "register_filesystem",
    "registered_schemes",
    "rename",
    "start_thread",
    "stat",
]
